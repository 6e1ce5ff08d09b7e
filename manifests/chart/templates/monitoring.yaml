{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "gpuwarden.metadata" (list . "gpuwarden" .Release.Namespace) }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpuwarden
  podMetricsEndpoints:
    {{- range $component, $port := dict "controller" "https" "probe" "http" }}
    - port: {{ $port }}
      scheme: {{ $port }}
      interval: {{ $.Values.podMonitor.interval }}
      # A series' own node, namespace and pod say where the trouble is, not who reported it.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: gpuwarden-{{ $component }}}
        {{- if eq $component "probe" }}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        {{- end }}
      {{- if eq $port "https" }}
      tlsConfig:
        {{- if eq $.Values.tls.source "generated" }}
        serverName: gpuwarden.{{ $.Release.Namespace }}.svc
        ca:
          secret: {name: {{ $.Values.tls.secretName | quote }}, key: ca.crt}
        {{- else }}
        # The scrape sends no credentials, and the Secret may hold no authority to check against.
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "gpuwarden.metadata" (list . "gpuwarden" .Release.Namespace) }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- with $address := .Values.prometheusRule.runbookUrl }}
  {{- range $alerts.groups }}
  {{- range .rules }}
  {{- $link := print $address "#" (lower .alert) }}
  {{- $_ := mergeOverwrite .annotations (dict "runbook" $link "runbook_url" $link) }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "gpuwarden.metadata" (list . "gpuwarden-dashboard" .Release.Namespace) }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  gpuwarden.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
