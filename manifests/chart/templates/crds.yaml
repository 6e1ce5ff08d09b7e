{{- if .Values.crds.install }}
{{- /* Not in crds/, which Helm never upgrades. Deleting them would lift every taint. */}}
{{- range splitList "\n---\n" (.Files.Get "files/crds.yaml" | trimPrefix "---\n") }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
