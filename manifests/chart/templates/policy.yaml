apiVersion: v1
kind: ConfigMap
{{ include "gpuwarden.metadata" (list . "gpuwarden-policy" .Release.Namespace) }}
data:
  policy.yaml: |
    {{- toYaml (.Values.policy | default dict) | nindent 4 }}
