# A MongoDB replica set. An upgrade takes the secondaries first, and has the primary step down before it goes.
#
# MongoDB gives its primary no label. So the first member has the highest priority, and Kubernetes takes the first pod last.
# If another member is the primary when its turn comes, that steps down too.
#
# Bring an image with MongoDB and its shell, which from version 6 is called mongosh. Once the pods run, give that shell:
#   rs.initiate({_id: "rs", members: [0, 1, 2].map(n => ({_id: n, host: `mongo-${n}.mongo`, priority: n ? 1 : 2}))})
# Add authentication before you store anything.
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: mongo
spec:
  steps:
    - name: members
      workloadRef: {name: mongo}
      pods:
        before:
          exec:
            timeout: 30s
            command: [mongo, --quiet, --eval, "if (db.hello().isWritablePrimary) rs.stepDown(60); quit(db.hello().secondary ? 0 : 1)"]
        # A member is ready as soon as it listens. This waits until it has the primary's last write.
        after:
          exec:
            command:
              - mongo
              - --quiet
              - --eval
              - |
                const all = rs.status().members
                quit(all.find(m => m.self).optimeDate >= all.find(m => m.state == 1).optimeDate ? 0 : 1)
---
# The rest is an ordinary release.
apiVersion: v1
kind: Service
metadata:
  name: mongo
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: mongo}
  ports: [{port: 27017}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mongo
spec:
  replicas: 3
  serviceName: mongo
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: mongo}
  template:
    metadata:
      labels: {app: mongo}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: mongod
          image: localhost/mongodb:5.0.2
          command: [mongod, --replSet=rs, --bind_ip_all, --dbpath=/data, --wiredTigerCacheSizeGB=0.25]
          env: [{name: HOME, value: /tmp}]
          readinessProbe:
            tcpSocket: {port: 27017}
            periodSeconds: 2
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
