{{- with $rule := .Values.metrics.prometheusRule }}
{{- if $rule.enabled }}
{{- $job := printf "job=%q" (include "rolloutchain.fullname" $) }}
{{- /* A release of the same name may run in another namespace. A scrape configuration may add no such label. */}}
{{- $process := printf "%s, namespace=~%q" $job (print $.Release.Namespace "|") }}
{{- /* Where honorLabels is overridden, as on OpenShift, namespace is the operator's and the chain's is exported_namespace. */}}
{{- $identity := "namespace, exported_namespace, chain" }}
{{- $chain := "{{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.chain }}" }}
{{- $step := "{{ $labels.step }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rolloutchain.metadata" $ | nindent 2 }}
    {{- with $rule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: rolloutchain
      # Each rule aggregates the pod away, so that a change of leader is no new alert.
      rules:
        - alert: RolloutChainStalled
          expr: max by ({{ $identity }}, step, reason) (rolloutchain_stalled{ {{- $job }}}) == 1
          for: {{ $rule.stalledFor }}
          labels: {severity: critical}
          annotations:
            summary: "Chain {{ $chain }} is stalled at step {{ $step }}: {{ "{{ $labels.reason }}" }}"
            runbook_url: {{ print $rule.runbookUrl "#rolloutchainstalled" | quote }}
        - alert: RolloutChainStepSlow
          expr: |
            time() - max by ({{ $identity }}, step) (rolloutchain_step_started_timestamp_seconds{ {{- $job }}}) > {{ int $rule.slowStepSeconds }}
            and on ({{ $identity }}) rolloutchain_phase{ {{- $job }}, phase=~"Progressing|Terminating"} == 1
            unless on ({{ $identity }}) max_over_time(rolloutchain_step_gate{ {{- $job }}, gate=~"approval|soak"}[{{ int $rule.slowStepSeconds }}s])
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Step {{ $step }} of chain {{ $chain }} is running unusually long"
            runbook_url: {{ print $rule.runbookUrl "#rolloutchainstepslow" | quote }}
        - alert: RolloutChainTemplateHeldBack
          expr: time() - min by ({{ $identity }}, step) (rolloutchain_step_held_timestamp_seconds{ {{- $job }}}) > {{ int ($rule.heldBackSeconds | default 86400) }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Step {{ $step }} of chain {{ $chain }} has long been kept from its new template"
            runbook_url: {{ print $rule.runbookUrl "#rolloutchaintemplateheldback" | quote }}
        - alert: RolloutChainDrainWaiting
          expr: time() - min by ({{ $identity }}, step, pod_name) (rolloutchain_eviction_waiting_timestamp_seconds{ {{- $job }}}) > {{ int ($rule.drainWaitingSeconds | default 1800) }}
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Pod {{ "{{ $labels.pod_name }}" }} of chain {{ $chain }} has long been waiting to be evicted"
            runbook_url: {{ print $rule.runbookUrl "#rolloutchaindrainwaiting" | quote }}
        - alert: RolloutChainReconcilesFailing
          # With its watches down it has nothing to reconcile, so that no reconcile fails.
          expr: |
            sum by (job) (
              rate(rolloutchain_reconciles_total{ {{- $process }}, result="error"}[5m])
              or rate(rolloutchain_api_requests_total{ {{- $process }}, verb=~"list|watch", code!="200"}[5m])
            ) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The RolloutChain operator keeps failing to reconcile
            runbook_url: {{ print $rule.runbookUrl "#rolloutchainreconcilesfailing" | quote }}
        {{- if $.Values.webhook.enabled }}
        - alert: RolloutChainWebhookNotInForce
          # The leader does not probe at rest, so a route that breaks later shows only in the API server's metrics.
          expr: >-
            max by (job) (rolloutchain_webhook_in_force{ {{- $process }}}) < max by (job) (rolloutchain_leader{ {{- $process }}})
            or sum by (job) (rate(apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error", name=~"(hold|pause|status|sign|eviction-.*).rolloutchain.dev"}[4m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The API server does not call the RolloutChain webhook, so writes are refused or restart pods out of turn
            runbook_url: {{ print $rule.runbookUrl "#rolloutchainwebhooknotinforce" | quote }}
        {{- end }}
        - alert: RolloutChainNoLeader
          expr: absent(rolloutchain_leader{ {{- $process }}} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No RolloutChain operator is leading, so no rollout advances
            runbook_url: {{ print $rule.runbookUrl "#rolloutchainnoleader" | quote }}
{{- end }}
{{- end }}
