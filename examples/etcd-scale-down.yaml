# Five members of etcd. Set `replicas: 3` and apply again: each of the two leaves the cluster before its pod goes.
#
# Bring an image with etcd, etcdctl and a shell. To add a member again, delete its claim and run `etcdctl member add` first.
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
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: etcd
spec:
  guardEvictions: true
  steps:
    - name: members
      pods:
        # A Job, since a member exits once it is removed, and would take an exec along.
        decommission:
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: leave
                  image: &image localhost/etcd:3.4.15
                  command:
                    - sh
                    - -ec
                    - |
                      first=--endpoints=etcd-members-0.etcd:2379
                      members=$(etcdctl $first member list)
                      id() { echo "$members" | grep " $1," | cut -d, -f1; }
                      [ -n "$(id "$ROLLOUTCHAIN_POD")" ] || exit 0
                      # This fails unless the pod leads.
                      etcdctl "--endpoints=$ROLLOUTCHAIN_POD_IP:2379" move-leader "$(id etcd-members-0)" || true
                      etcdctl $first member remove "$(id "$ROLLOUTCHAIN_POD")"
      template:
        spec:
          replicas: 5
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
                  image: *image
                  env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
                  command:
                    - etcd
                    - --name=$(POD)
                    - --data-dir=/data/etcd
                    - --listen-client-urls=http://0.0.0.0:2379
                    - --listen-peer-urls=http://0.0.0.0:2380
                    - --advertise-client-urls=http://$(POD).etcd:2379
                    - --initial-advertise-peer-urls=http://$(POD).etcd:2380
                    - "--initial-cluster=etcd-members-0=http://etcd-members-0.etcd:2380,\
                      etcd-members-1=http://etcd-members-1.etcd:2380,etcd-members-2=http://etcd-members-2.etcd:2380,\
                      etcd-members-3=http://etcd-members-3.etcd:2380,etcd-members-4=http://etcd-members-4.etcd:2380"
                  readinessProbe:
                    httpGet: {path: /health, port: 2379}
                    periodSeconds: 2
                  volumeMounts: [{name: data, mountPath: /data}]
          volumeClaimTemplates:
            - metadata: {name: data}
              spec:
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 1Gi}}
