# The replicas go first. The primary waits for a person's word, and then for a backup.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orders-backups
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: orders-replicas
spec:
  clusterIP: None
  selector: {app: orders-replicas}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: Service
metadata:
  name: orders-primary
spec:
  clusterIP: None
  selector: {app: orders-primary}
  ports: [{port: 6379}]
---
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: orders
spec:
  deletionPolicy: Orphan
  # The replicas cannot turn ready until there is a primary.
  creation: Together
  steps:
    - name: replicas
      template:
        spec:
          replicas: 2
          serviceName: orders-replicas
          selector:
            matchLabels: {app: orders-replicas}
          template:
            metadata:
              labels: {app: orders-replicas}
            spec:
              containers:
                - name: redis
                  image: redis:8.0
                  args: [--replicaof, orders-primary-0.orders-primary, "6379"]
                  readinessProbe:
                    exec:
                      command: [sh, -c, "redis-cli info replication | grep master_link_status:up"]
                  volumeMounts: [{name: data, mountPath: /data}]
          volumeClaimTemplates:
            - metadata: {name: data}
              spec:
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 1Gi}}
    - name: primary
      # On creation there is nothing to approve or back up.
      gatesOn: PodChange
      approval: Manual
      before:
        backoffLimit: 1
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: backup
                image: redis:8.0
                command: [redis-cli, -h, orders-primary, --rdb, /backups/$(ROLLOUTCHAIN_REVISION).rdb]
                volumeMounts: [{name: backups, mountPath: /backups}]
            volumes:
              - name: backups
                persistentVolumeClaim: {claimName: orders-backups}
      template:
        spec:
          replicas: 1
          serviceName: orders-primary
          selector:
            matchLabels: {app: orders-primary}
          template:
            metadata:
              labels: {app: orders-primary}
            spec:
              containers:
                - name: redis
                  image: redis:8.0
                  args: [--appendonly, "yes"]
                  readinessProbe:
                    exec:
                      command: [sh, -c, "redis-cli ping | grep PONG"]
                  volumeMounts: [{name: data, mountPath: /data}]
          volumeClaimTemplates:
            - metadata: {name: data}
              spec:
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 1Gi}}
