{{- define "rolloutchain.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "rolloutchain.fullname" -}}
{{- $name := include "rolloutchain.name" . }}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $full | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "rolloutchain.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "rolloutchain.fullname" .) | quote }}
{{- end }}

{{- define "rolloutchain.selector" -}}
app.kubernetes.io/name: {{ include "rolloutchain.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rolloutchain.labels" -}}
{{ include "rolloutchain.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace that is named after the release. */}}
{{- define "rolloutchain.metadata" -}}
name: {{ include "rolloutchain.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rolloutchain.labels" . | nindent 2 }}
{{- end }}

{{/* The operator itself names its Lease and its webhook's configuration so. */}}
{{- define "rolloutchain.scope" -}}
rolloutchain{{ with .Values.watchNamespace }}-{{ . }}{{ end }}
{{- end }}
