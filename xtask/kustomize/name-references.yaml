# Where a chain refers to other objects by name, so that it follows them when kustomize renames them.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/configMap/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/projected/sources/configMap/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/volumes/configMap/name}
      - {kind: RolloutChain, path: HOOK/template/spec/volumes/projected/sources/configMap/name}
      - {kind: RolloutChain, path: HOOK/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/initContainers/envFrom/configMapRef/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/secret/secretName}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/projected/sources/secret/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/imagePullSecrets/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/volumes/secret/secretName}
      - {kind: RolloutChain, path: HOOK/template/spec/volumes/projected/sources/secret/name}
      - {kind: RolloutChain, path: HOOK/template/spec/imagePullSecrets/name}
      - {kind: RolloutChain, path: HOOK/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/containers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: HOOK/template/spec/initContainers/envFrom/secretRef/name}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/serviceAccountName}
      - {kind: RolloutChain, path: HOOK/template/spec/serviceAccountName}
  - kind: PersistentVolumeClaim
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/persistentVolumeClaim/claimName}
      - {kind: RolloutChain, path: HOOK/template/spec/volumes/persistentVolumeClaim/claimName}
  - kind: Service
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/serviceName}
  - kind: StatefulSet
    group: apps
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/workloadRef/name}
  - kind: StorageClass
    group: storage.k8s.io
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/volumeClaimTemplates/spec/storageClassName}
  - kind: PriorityClass
    group: scheduling.k8s.io
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/priorityClassName}
      - {kind: RolloutChain, path: HOOK/template/spec/priorityClassName}
