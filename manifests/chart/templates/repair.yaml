{{- if include "gpuwarden.repairs" . }}
{{- $namespace := .Values.repair.namespace }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "repair.namespace must differ from the release's, or a Job could use the daemons' accounts" }}
{{- end }}
{{- if .Values.repair.createNamespace }}
apiVersion: v1
kind: Namespace
{{ include "gpuwarden.metadata" (list . $namespace) }}
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "gpuwarden.metadata" (list . "gpuwarden-repair" $namespace) }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  # To learn why a Job's pod did not start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # To read DCGM's report.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # A diagnostic Job claims the very GPU that was reset.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [create]}
---
{{ include "gpuwarden.binding" (list . "Role" "gpuwarden-repair" "gpuwarden-controller" $namespace) }}
{{- end }}
