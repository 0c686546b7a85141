# Vault with raft. An upgrade takes the standbys first, unseals each pod as it starts, and waits until raft is healthy.
#
# Bring an image with Vault and a shell. Once the pods run, initialise Vault with one key share, and create the Secret
# `vault-keys` with that share as `unseal`, and as `token` one that may read sys/storage/raft/autopilot/state.
# Whoever can read that Secret can unseal Vault. Add TLS before you store anything.
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: vault
spec:
  steps:
    - name: vault
      workloadRef: {name: vault}
      pods:
        last:
          matchLabels: {vault-active: "true"}
        onStart:
          exec:
            command: [sh, -c, "vault status || { vault write sys/unseal key=@/keys/unseal && vault status; }"]
        after:
          exec:
            command:
              - sh
              - -c
              - VAULT_TOKEN=$(cat /keys/token) vault read -field=healthy sys/storage/raft/autopilot/state | grep -qx true
---
# The rest is an ordinary release.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vault
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vault
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vault
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vault}
subjects: [{kind: ServiceAccount, name: vault}]
---
apiVersion: v1
kind: Service
metadata:
  name: vault
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: vault}
  ports: [{name: api, port: 8200}, {name: cluster, port: 8201}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: vault
data:
  vault.hcl: |
    disable_mlock = true
    listener "tcp" {
      address     = "0.0.0.0:8200"
      tls_disable = true
    }
    service_registration "kubernetes" {}
    storage "raft" {
      path = "/data"
      retry_join { leader_api_addr = "http://vault-0.vault:8200" }
      retry_join { leader_api_addr = "http://vault-1.vault:8200" }
      retry_join { leader_api_addr = "http://vault-2.vault:8200" }
    }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vault
spec:
  replicas: 3
  serviceName: vault
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: vault}
  template:
    metadata:
      labels: {app: vault}
    spec:
      serviceAccountName: vault
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      enableServiceLinks: false
      containers:
        - name: vault
          image: localhost/vault:1.21.3
          command: [vault, server, -config=/config/vault.hcl]
          env:
            - {name: VAULT_K8S_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: VAULT_K8S_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: VAULT_RAFT_NODE_ID, value: $(VAULT_K8S_POD_NAME)}
            - {name: VAULT_ADDR, value: "http://127.0.0.1:8200"}
            - {name: VAULT_API_ADDR, value: "http://$(VAULT_K8S_POD_NAME).vault:8200"}
            - {name: VAULT_CLUSTER_ADDR, value: "https://$(VAULT_K8S_POD_NAME).vault:8201"}
            - {name: HOME, value: /tmp}
          # A sealed Vault is not ready.
          readinessProbe:
            exec: {command: [vault, status]}
            periodSeconds: 2
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            - {name: keys, mountPath: /keys}
      volumes:
        - {name: config, configMap: {name: vault}}
        - {name: keys, secret: {secretName: vault-keys, optional: true}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
