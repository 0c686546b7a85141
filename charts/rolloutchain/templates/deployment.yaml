{{- if and (gt (int .Values.replicaCount) 1) (not .Values.leaderElect) }}
{{- fail "more than one replica needs leaderElect: true, or they would all write" }}
{{- end }}
{{- if and .Values.hostNetwork .Values.webhook.enabled (eq (int .Values.webhook.port) 10250) }}
{{- fail "with hostNetwork, the kubelet has port 10250; set another webhook.port" }}
{{- end }}
{{- $secrets := dict }}
{{- with .Values.prometheus }}
{{- $user := .basicAuthSecret | default dict }}
{{- $files := dict "token" .tokenSecret "ca" .caSecret "username" (dict "name" $user.name "key" $user.usernameKey) "password" (dict "name" $user.name "key" $user.passwordKey) }}
{{- range $kind, $secret := $files }}
{{- if $secret.name }}{{ $_ := set $secrets $kind $secret }}{{ end }}
{{- end }}
{{- end }}
{{- $headers := dig "headersSecret" "name" "" .Values.prometheus }}
{{- if and (or $secrets $headers) (not .Values.prometheus.url) }}
{{- fail "the Secrets under prometheus need prometheus.url" }}
{{- end }}
{{- if and $secrets.token $secrets.username }}
{{- fail "set prometheus.tokenSecret or prometheus.basicAuthSecret, not both" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rolloutchain.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if or .Values.hostNetwork (not .Values.leaderElect) }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "rolloutchain.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rolloutchain.selector" . | fromYaml) (dict "rolloutchain.dev/operator" "true") .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "rolloutchain.serviceAccount" . }}
      # A Service named after the release would otherwise set ROLLOUTCHAIN_* variables.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: operator
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            {{- $host := eq .Values.metrics.host "::" | ternary "[::]" .Values.metrics.host }}
            - --listen={{ $host }}:{{ .Values.metrics.port }}
            {{- if .Values.webhook.enabled }}
            - --webhook-service={{ include "rolloutchain.fullname" . }}-webhook
            - --webhook-listen={{ $host }}:{{ .Values.webhook.port }}
            {{- end }}
            - --concurrency={{ .Values.concurrency }}
            - --log-format={{ .Values.logFormat }}
            {{- if .Values.leaderElect }}
            - --leader-elect
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.prometheus.url }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- range $kind, $_ := $secrets }}
            - --prometheus-{{ $kind }}-file=/prometheus/{{ $kind }}
            {{- end }}
            {{- if $headers }}
            - --prometheus-headers-dir=/prometheus-headers
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            # The API server can reach the webhook only once a pod is ready.
            httpGet: {path: "/readyz?exclude=webhook", port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- if or $secrets $headers }}
          volumeMounts:
            {{- if $secrets }}
            - {name: prometheus, mountPath: /prometheus, readOnly: true}
            {{- end }}
            {{- if $headers }}
            - {name: prometheus-headers, mountPath: /prometheus-headers, readOnly: true}
            {{- end }}
      volumes:
        {{- if $secrets }}
        - name: prometheus
          projected:
            sources:
              {{- range $kind, $secret := $secrets }}
              - secret:
                  name: {{ quote $secret.name }}
                  items: [{key: {{ quote $secret.key }}, path: {{ $kind }}}]
              {{- end }}
        {{- end }}
        {{- with $headers }}
        - {name: prometheus-headers, secret: {secretName: {{ quote . }}}}
        {{- end }}
          {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "rolloutchain.selector" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
