# The fields that kustomize changes in a StatefulSet or a Job, at their places in a chain.
#
# `create` makes every missing part of a path, except one that ends in `[]`. That mark is meant for lists, and works on
# mappings too. Without it, a label would give every step an empty `before` and `after` hook, and an `exec` hook a `template`.

namePrefix:
  - {kind: RolloutChain, path: spec/steps/template/metadata/name}
nameSuffix:
  - {kind: RolloutChain, path: spec/steps/template/metadata/name}

commonAnnotations:
  - {kind: RolloutChain, path: "spec/steps[]/template[]/metadata/annotations", create: true}
  - {kind: RolloutChain, path: "spec/steps[]/template[]/spec[]/template/metadata/annotations", create: true}
  - {kind: RolloutChain, path: "HOOK[]/template[]/metadata/annotations", create: true}

# For `labels` with neither option. kustomize 5.0 ignores this.
labels:
  - {kind: RolloutChain, path: "spec/steps[]/template[]/metadata/labels", create: true}

# For `labels` with `includeTemplates`.
templateLabels:
  - {kind: RolloutChain, path: "spec/steps[]/template[]/metadata/labels", create: true}
  - {kind: RolloutChain, path: "spec/steps[]/template[]/spec[]/template/metadata/labels", create: true}
  - {kind: RolloutChain, path: "HOOK[]/template[]/metadata/labels", create: true}
  - {kind: RolloutChain, path: "spec/steps[]/template[]/spec[]/volumeClaimTemplates[]/metadata/labels", create: true}

# For `commonLabels`, and `labels` with `includeSelectors`.
commonLabels:
  - {kind: RolloutChain, path: "spec/steps[]/template[]/metadata/labels", create: true}
  - {kind: RolloutChain, path: "spec/steps[]/template[]/spec[]/template/metadata/labels", create: true}
  - {kind: RolloutChain, path: "HOOK[]/template[]/metadata/labels", create: true}
  - {kind: RolloutChain, path: "spec/steps[]/template[]/spec[]/volumeClaimTemplates[]/metadata/labels", create: true}
  - {kind: RolloutChain, path: "spec/steps[]/template[]/spec[]/selector/matchLabels", create: true}
  - {kind: RolloutChain, path: HOOK/selector/matchLabels}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/topologySpreadConstraints/labelSelector/matchLabels}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution/labelSelector/matchLabels}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm/labelSelector/matchLabels}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/labelSelector/matchLabels}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm/labelSelector/matchLabels}

# kustomize finds the images of containers by itself.
images:
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/volumes/image/reference}
  - {kind: RolloutChain, path: HOOK/template/spec/volumes/image/reference}

# Where `vars` are expanded.
varReference:
  - {kind: RolloutChain, path: spec/steps/template/metadata/labels}
  - {kind: RolloutChain, path: spec/steps/template/metadata/annotations}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/args}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/command}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/env/value}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/containers/volumeMounts/mountPath}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/args}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/command}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/env/value}
  - {kind: RolloutChain, path: spec/steps/template/spec/template/spec/initContainers/volumeMounts/mountPath}
  - {kind: RolloutChain, path: HOOK/template/spec/containers/args}
  - {kind: RolloutChain, path: HOOK/template/spec/containers/command}
  - {kind: RolloutChain, path: HOOK/template/spec/containers/env/value}
  - {kind: RolloutChain, path: HOOK/template/spec/containers/volumeMounts/mountPath}
  - {kind: RolloutChain, path: HOOK/template/spec/initContainers/args}
  - {kind: RolloutChain, path: HOOK/template/spec/initContainers/command}
  - {kind: RolloutChain, path: HOOK/template/spec/initContainers/env/value}
  - {kind: RolloutChain, path: HOOK/template/spec/initContainers/volumeMounts/mountPath}
  - {kind: RolloutChain, path: HOOK/template/spec/volumes/nfs/server}
