# Orders two StatefulSets that stay in their Helm release. Their next upgrade takes the replicas first.
apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: db
spec:
  steps:
    - name: replicas
      workloadRef: {name: db-replicas}
    - name: primary
      workloadRef: {name: db-primary}
