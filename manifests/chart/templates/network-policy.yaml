{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "gpuwarden.metadata" (list . "gpuwarden" .Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gpuwarden
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - {port: 9470}
        - {port: 9471}
  {{- end }}
{{- end }}
