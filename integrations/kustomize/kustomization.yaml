# Tells kustomize where a chain keeps its StatefulSets and Jobs, so that it changes them as it would plain ones.
#
# Do not add `openapi:` here. It can displace the schema of the built-in kinds, and with it a merge patch moves the
# steps that it names to the front of the rollout.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - fields.yaml
  - name-references.yaml
