apiVersion: apps/v1
kind: Deployment
{{ include "gpuwarden.metadata" (list . "gpuwarden-controller" .Release.Namespace) }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "gpuwarden.selector" "controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gpuwarden.selector" "controller" | nindent 8 }}
      {{- with .Values.controller.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gpuwarden-controller
      {{- include "gpuwarden.placement" (list . .Values.controller) | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gpuwarden.selector" "controller" | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- if not (include "gpuwarden.openshift" .) }}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- if eq .Values.tls.source "pod" }}
      initContainers:
        - name: certificate
          image: {{ include "gpuwarden.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          workingDir: /etc/gpuwarden/tls
          command: [openssl, req, -x509, -newkey, ec, -pkeyopt, "ec_paramgen_curve:P-256", -nodes]
          args:
            - -days=3650
            - -subj=/CN=gpuwarden
            - -addext=subjectAltName=DNS:gpuwarden.{{ .Release.Namespace }}.svc,DNS:localhost
            - -keyout=tls.key
            - -out=tls.crt
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            {{- include "gpuwarden.unprivileged" . | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/gpuwarden/tls}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "gpuwarden.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [gpuwarden]
          args:
            - controller
            - --policy=/etc/gpuwarden/policy/policy.yaml
            - --listen={{ .Values.listenHost }}:9470
            - --namespace={{ .Release.Namespace }}
            - --tls-cert=/etc/gpuwarden/tls/tls.crt
            - --tls-key=/etc/gpuwarden/tls/tls.key
            {{- if include "gpuwarden.repairs" . }}
            - --repair-namespace={{ .Values.repair.namespace }}
            - --repair-image={{ include "gpuwarden.image" . }}
            - {{ print "--repair-driver-root=" .Values.driver.root | quote }}
            {{- end }}
            {{- if .Values.webhook.secretName }}
            - --webhook-url-file=/etc/gpuwarden/webhook/url
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: 9470}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          securityContext:
            {{- include "gpuwarden.unprivileged" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policy, mountPath: /etc/gpuwarden/policy, readOnly: true}
            - {name: tls, mountPath: /etc/gpuwarden/tls, readOnly: true}
            {{- if .Values.webhook.secretName }}
            - {name: webhook, mountPath: /etc/gpuwarden/webhook, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: gpuwarden-policy}
        - name: tls
          {{- if eq .Values.tls.source "pod" }}
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
          {{- else }}
          secret: {secretName: {{ .Values.tls.secretName | quote }}, defaultMode: 288}
          {{- end }}
        {{- with .Values.webhook.secretName }}
        # Optional, so that a missing Secret stops messages and not the controller.
        - name: webhook
          secret: {secretName: {{ . | quote }}, defaultMode: 288, optional: true}
        {{- end }}
---
apiVersion: v1
kind: Service
{{ include "gpuwarden.metadata" (list . "gpuwarden" .Release.Namespace) }}
spec:
  selector:
    {{- include "gpuwarden.selector" "controller" | nindent 4 }}
  ports:
    - {name: https, port: 9470, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "gpuwarden.metadata" (list . "gpuwarden-controller" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gpuwarden.selector" "controller" | nindent 6 }}
