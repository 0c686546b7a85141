{{- /* An upgrade with --reuse-values may lack the key. */}}
{{- $asked := (.Values.admissionPolicy).enabled }}
{{- $enabled := kindIs "bool" $asked | ternary $asked (empty .Values.watchNamespace) }}
{{- $name := list (include "rolloutchain.fullname" .) .Values.watchNamespace "hold" | compact | join "-" }}
{{- if $enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
spec:
  # It guards against a mistake, and must never be what stops a release.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE]}
    objectSelector:
      matchLabels: {rolloutchain.dev/referenced: "true"}
  variables:
    - name: lifts
      expression: >-
        oldObject.metadata.?labels[?'rolloutchain.dev/referenced'].hasValue() &&
        object.spec.updateStrategy.type != 'OnDelete' &&
        object.spec.updateStrategy.?rollingUpdate.?partition.orValue(0) < oldObject.spec.updateStrategy.?rollingUpdate.?partition.orValue(0)
    # The operator counts its writes. It makes such a one when a step changes from a workloadRef to a template.
    - name: isOurs
      expression: >-
        object.metadata.?annotations[?'rolloutchain.dev/writes'].orValue('') ==
        string(int(oldObject.metadata.?annotations[?'rolloutchain.dev/writes'].orValue('0')) + 1)
  validations:
    - expression: "!variables.lifts || object.spec.template == oldObject.spec.template || variables.isOurs"
      # The default is Invalid, which `kubectl apply --force` answers by deleting the StatefulSet.
      reason: Forbidden
      message: >-
        a RolloutChain holds this StatefulSet by its partition, and this write would roll a new template out of turn.
        Remove updateStrategy.rollingUpdate.partition, or `rollingUpdate: null`, from the manifest,
        and use apply in place of replace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
  {{- with .Values.watchNamespace }}
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
  {{- end }}
{{- end }}
