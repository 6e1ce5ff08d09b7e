apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: training-gpu
# A template gives each new pod a new claim, and so a healthy GPU. A named claim would not.
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            # Here, not on the pod. The key is the policy's taintKey.
            tolerations:
              - key: gpuwarden.dev/unhealthy
                operator: Exists
                effect: NoExecute
                tolerationSeconds: 300
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: training-checkpoints
# The next pod may start on another node, so use storage that can follow it there.
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  backoffLimit: 2
  # An eviction is not the job's failure, so it doesn't count against backoffLimit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels: {app: training}
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: training-gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: train
          image: python:3.13-slim
          command: [python, /code/train.py]
          env:
            - {name: ANNOTATIONS, value: /etc/podinfo/annotations}
            - {name: CHECKPOINT, value: /checkpoints/state.json}
            - {name: STEPS, value: "3000"}
          resources:
            claims: [{name: gpu}]
          volumeMounts:
            - {name: code, mountPath: /code}
            # Mount the directory: a subPath mount never sees an update.
            - {name: podinfo, mountPath: /etc/podinfo}
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: code
          configMap: {name: training-code}
        - name: podinfo
          downwardAPI:
            items:
              - path: annotations
                fieldRef: {fieldPath: metadata.annotations}
        - name: checkpoints
          persistentVolumeClaim: {claimName: training-checkpoints}
