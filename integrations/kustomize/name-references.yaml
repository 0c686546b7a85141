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
      - {kind: RolloutChain, path: spec/steps/before/template/spec/volumes/configMap/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/volumes/projected/sources/configMap/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/volumes/configMap/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/volumes/projected/sources/configMap/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/volumes/configMap/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/volumes/projected/sources/configMap/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/initContainers/envFrom/configMapRef/name}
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
      - {kind: RolloutChain, path: spec/steps/before/template/spec/volumes/secret/secretName}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/volumes/projected/sources/secret/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/imagePullSecrets/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/containers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/volumes/secret/secretName}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/volumes/projected/sources/secret/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/imagePullSecrets/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/containers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/volumes/secret/secretName}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/volumes/projected/sources/secret/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/imagePullSecrets/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/containers/envFrom/secretRef/name}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/initContainers/envFrom/secretRef/name}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/serviceAccountName}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/serviceAccountName}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/serviceAccountName}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/serviceAccountName}
  - kind: PersistentVolumeClaim
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/persistentVolumeClaim/claimName}
      - {kind: RolloutChain, path: spec/steps/before/template/spec/volumes/persistentVolumeClaim/claimName}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/volumes/persistentVolumeClaim/claimName}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/volumes/persistentVolumeClaim/claimName}
  - kind: Service
    version: v1
    fieldSpecs:
      - {kind: RolloutChain, path: spec/steps/template/spec/serviceName}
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
      - {kind: RolloutChain, path: spec/steps/before/template/spec/priorityClassName}
      - {kind: RolloutChain, path: spec/steps/after/template/spec/priorityClassName}
      - {kind: RolloutChain, path: spec/steps/onAbort/template/spec/priorityClassName}
