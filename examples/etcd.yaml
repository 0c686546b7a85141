# etcd in one StatefulSet. A member that leads hands that over before it goes, so there is no election.
#
# Bring an image with etcd, etcdctl and a shell. Take a snapshot first, and go up by one minor version at a time.
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: etcd
spec:
  steps:
    - name: members
      workloadRef: {name: etcd}
      pods:
        # The highest of the others takes over, since that is the first to be updated.
        before:
          exec:
            command:
              - sh
              - -ec
              - |
                status=$(etcdctl endpoint status)
                [ "$(echo "$status" | cut -d, -f5)" = " true" ] || exit 0
                etcdctl move-leader "$(etcdctl member list | grep -v " $HOSTNAME," | sort -k3 | tail -1 | cut -d, -f1)"
        after:
          exec: {command: [etcdctl, endpoint, health, --cluster]}
---
# The rest is an ordinary release.
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  replicas: 3
  serviceName: etcd
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: etcd}
  template:
    metadata:
      labels: {app: etcd}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      enableServiceLinks: false
      containers:
        - name: etcd
          image: localhost/etcd:3.4.15
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).etcd:2379
            - --initial-advertise-peer-urls=http://$(POD).etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380
          readinessProbe:
            httpGet: {path: /health, port: 2379}
            periodSeconds: 2
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
