apiVersion: rolloutchain.dev/v1alpha1
kind: RolloutChain
metadata:
  name: memcached
spec:
  steps:
    - name: zone-a    # updated first
      workloadRef: {name: memcached-a}
    - name: zone-b    # updated once all of zone-a is new and ready
      workloadRef: {name: memcached-b}
