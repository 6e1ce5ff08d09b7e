{{- $tls := .Values.tls }}
{{- $service := printf "gpuwarden.%s.svc" .Release.Namespace }}
{{- $names := concat (list $service (print $service ".cluster.local")) $tls.extraNames }}
{{- if eq $tls.source "generated" }}
{{- /* localhost is for kubectl port-forward. */}}
{{- $names = append $names "localhost" }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace $tls.secretName }}
apiVersion: v1
kind: Secret
{{ include "gpuwarden.metadata" (list . $tls.secretName .Release.Namespace) }}
  annotations:
    gpuwarden.dev/names: {{ join "," $names | quote }}
type: kubernetes.io/tls
data:
  {{- if eq (dig "metadata" "annotations" "gpuwarden.dev/names" "" $stored) (join "," $names) }}
  {{- toYaml $stored.data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "gpuwarden-ca" 3650 }}
  {{- $certificate := genSignedCert "gpuwarden" (list "127.0.0.1") $names 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- else if eq $tls.source "cert-manager" }}
{{- $_ := required "tls.source is cert-manager, so set tls.issuerRef.name" $tls.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "gpuwarden.metadata" (list . "gpuwarden" .Release.Namespace) }}
spec:
  secretName: {{ $tls.secretName | quote }}
  dnsNames:
    {{- toYaml $names | nindent 4 }}
  issuerRef:
    {{- toYaml $tls.issuerRef | nindent 4 }}
{{- end }}
