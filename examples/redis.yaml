# The replicas go first, since an older replica may not be able to read a newer primary's data. A replica is ready once it
# is in sync. Writes pause while the primary restarts.
apiVersion: v1
kind: Service
metadata:
  name: redis-primary
spec:
  clusterIP: None
  selector: {app: redis-primary}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: Service
metadata:
  name: redis-replicas
spec:
  clusterIP: None
  selector: {app: redis-replicas}
  ports: [{port: 6379}]
---
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: redis
spec:
  # The replicas cannot turn ready until there is a primary.
  creation: Together
  steps:
    - name: replicas
      template:
        spec:
          replicas: 3
          serviceName: redis-replicas
          selector:
            matchLabels: {app: redis-replicas}
          template:
            metadata:
              labels: {app: redis-replicas}
            spec:
              containers:
                - name: redis
                  image: redis:8.0
                  args: [--replicaof, redis-primary-0.redis-primary, "6379"]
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
      template:
        spec:
          replicas: 1
          serviceName: redis-primary
          selector:
            matchLabels: {app: redis-primary}
          template:
            metadata:
              labels: {app: redis-primary}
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
