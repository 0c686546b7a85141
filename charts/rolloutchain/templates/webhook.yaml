{{- if .Values.webhook.enabled }}
{{- $name := printf "%s-webhook" (include "rolloutchain.fullname" .) }}
{{- $scope := include "rolloutchain.scope" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "rolloutchain.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The operator puts its key in.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $scope }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
{{- if not .Values.watchNamespace }}
---
# The operator fills it in, once the API server can reach it. It cannot create it, so an uninstall removes it for good.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $scope }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $scope }}-webhook]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rolloutchain.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- if not .Values.watchNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
rules:
  # delete: to give it an owner, on clusters that enforce who may.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $scope }}]
    verbs: [get, list, watch, patch, delete]
  # That owner. A name here would not follow kustomize's `namespace`.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rolloutchain.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
