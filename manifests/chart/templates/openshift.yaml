{{- if include "gpuwarden.openshift" . }}
{{- $accounts := dict .Release.Namespace "gpuwarden-probe" }}
{{- if include "gpuwarden.repairs" . }}
{{- $_ := set $accounts .Values.repair.namespace "default" }}
{{- end }}
{{- range $namespace, $account := $accounts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "gpuwarden.metadata" (list $ "gpuwarden-privileged" $namespace) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $namespace | quote }}}
{{- end }}
{{- end }}
