# An ordinary release of two zones. memcached-chain.yaml orders its updates.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: memcached-a}
spec:
  replicas: 3
  serviceName: memcached
  selector: {matchLabels: {app: memcached, zone: a}}
  template:
    metadata: {labels: {app: memcached, zone: a}}
    spec: {containers: [{name: memcached, image: "memcached:1.6.36"}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: memcached-b}
spec:
  replicas: 3
  serviceName: memcached
  selector: {matchLabels: {app: memcached, zone: b}}
  template:
    metadata: {labels: {app: memcached, zone: b}}
    spec: {containers: [{name: memcached, image: "memcached:1.6.36"}]}
