{{- $name := include "rolloutchain.fullname" . }}
{{- $watched := .Values.watchNamespace }}
{{- $role := empty $watched | ternary "ClusterRole" "Role" }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rolloutchain.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ $name | quote }}
  {{- with $watched }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
rules:
  # patch: the finalizer.
  - apiGroups: [rolloutchain.dev]
    resources: [rolloutchains]
    verbs: [get, list, watch, patch]
  - apiGroups: [rolloutchain.dev]
    resources: [rolloutchains/status]
    verbs: [patch]
  # For blockOwnerDeletion, on clusters that enforce who may set it.
  - apiGroups: [rolloutchain.dev]
    resources: [rolloutchains/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  # The condition that Helm and Flux wait for.
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, patch]
  # Which of a Deployment's pods are old.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, create, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  # delete: a pod stuck on a superseded template, and those of an OnDelete step that goes pod by pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  # list: why a pod could not be created.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  {{- if .Values.rbac.exec }}
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  {{- end }}
  {{- if .Values.rbac.growVolumes }}
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ $name | quote }}
  {{- with $watched }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rolloutchain.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.leaderElect }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
rules:
  # create cannot be limited to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "rolloutchain.scope" . }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rolloutchain.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ include "rolloutchain.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- end }}
