{{- /* An uninstall during a reset would leave the node's GPU clients stopped. */}}
{{- define "gpuwarden.afterUninstall" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- if ne (include "gpuwarden.pauseLabels" .) "[]" }}
apiVersion: v1
kind: ServiceAccount
{{ include "gpuwarden.metadata" (list . "gpuwarden-unpause" .Release.Namespace) }}
  {{- include "gpuwarden.afterUninstall" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "gpuwarden.metadata" (list . "gpuwarden-unpause") }}
  {{- include "gpuwarden.afterUninstall" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "gpuwarden.metadata" (list . "gpuwarden-unpause") }}
  {{- include "gpuwarden.afterUninstall" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuwarden-unpause}
subjects:
  - {kind: ServiceAccount, name: gpuwarden-unpause, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
{{ include "gpuwarden.metadata" (list . "gpuwarden-unpause" .Release.Namespace) }}
  {{- include "gpuwarden.afterUninstall" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: gpuwarden-unpause
      {{- include "gpuwarden.placement" (list . .Values.controller) | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        {{- if not (include "gpuwarden.openshift" .) }}
        runAsUser: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: unpause
          image: {{ include "gpuwarden.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [gpuwarden, unpause]
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            {{- include "gpuwarden.unprivileged" . | nindent 12 }}
{{- end }}
