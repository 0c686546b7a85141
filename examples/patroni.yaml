# PostgreSQL under Patroni. An upgrade takes the replicas first, hands leadership over once, and takes the old leader last.
# A node drain has the leader hand over too.
#
# Bring an image with Patroni, its Kubernetes client, PostgreSQL and curl.
# This is for minor versions: a major one needs pg_upgrade. Patroni 4 labels its leader `role: primary`.
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: pg
spec:
  guardEvictions: true
  steps:
    - name: db
      workloadRef: {name: pg-db}
      pods:
        last:
          matchLabels: {role: master}
        # Succeeds once the pod is a replica.
        before:
          exec:
            timeout: 30s
            command:
              - sh
              - -c
              - |
                curl -sf localhost:8008/replica && exit
                curl -s localhost:8008/switchover -d "{\"leader\": \"$HOSTNAME\"}"
                curl -sSf localhost:8008/replica
        after:
          http: {port: 8008, path: "/read-only?lag=1MB"}
---
# The rest is an ordinary release.
apiVersion: v1
kind: Secret
metadata:
  name: pg
stringData: {PATRONI_SUPERUSER_PASSWORD: change-me, PATRONI_REPLICATION_PASSWORD: change-me-too}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pg
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pg
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pg
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pg}
subjects: [{kind: ServiceAccount, name: pg}]
---
apiVersion: v1
kind: Service
metadata:
  name: pg
spec:
  clusterIP: None
  selector: {app: pg, role: master}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pg-db
spec:
  replicas: 3
  serviceName: pg
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: pg}
  template:
    metadata:
      labels: {app: pg, cluster-name: pg}
    spec:
      serviceAccountName: pg
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: patroni
          image: localhost/patroni:17.9
          command: [patroni]
          envFrom: [{secretRef: {name: pg}}]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - name: PATRONI_CONFIGURATION
              value: |
                scope: pg
                name: $(POD)
                kubernetes: {namespace: $(NAMESPACE), labels: {app: pg}}
                restapi: {listen: "0.0.0.0:8008", connect_address: "$(IP):8008"}
                bootstrap:
                  # A write is acknowledged only once a replica has it.
                  dcs: {synchronous_mode: true, loop_wait: 2, postgresql: {use_pg_rewind: true}}
                  initdb: [data-checksums]
                postgresql:
                  listen: 0.0.0.0:5432
                  connect_address: $(IP):5432
                  data_dir: /data/pg
                  pgpass: /tmp/pgpass
                  parameters: {unix_socket_directories: /tmp}
                  pg_hba: [local all all trust, host all all all scram-sha-256, host replication all all scram-sha-256]
                  authentication:
                    superuser: {username: postgres, password: $(PATRONI_SUPERUSER_PASSWORD)}
                    replication: {username: replicator, password: $(PATRONI_REPLICATION_PASSWORD)}
          readinessProbe:
            httpGet: {path: /readiness, port: 8008}
            periodSeconds: 2
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
