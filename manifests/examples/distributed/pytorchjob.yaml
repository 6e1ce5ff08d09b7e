# Four pods of one GPU each, for Kubeflow's training-operator. Apply resources.yaml too.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      # Replaces a pod that exits with 128 or more. OnFailure would restart it on the same GPU.
      restartPolicy: ExitCode
      template: &pod
        metadata:
          annotations:
            # Without this, a pod on a healthy GPU would wait for its lost peer until a timeout.
            gpuwarden.dev/evict-with-job: "true"
        spec:
          # Nothing is saved on SIGTERM, so don't wait long for a rank that hangs.
          terminationGracePeriodSeconds: 5
          resourceClaims:
            - {name: gpu, resourceClaimTemplateName: ddp-gpu}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
              command: [python, /code/gpuwarden_job.py]
              # The operator sets these variables.
              args:
                - torchrun
                - --nnodes=4
                - --nproc-per-node=1
                - --node-rank=$(RANK)
                - --master-addr=$(MASTER_ADDR)
                - --master-port=$(MASTER_PORT)
                - /code/train.py
              env:
                - {name: CHECKPOINTS, value: /checkpoints}
                - {name: GPUWARDEN_ANNOTATIONS, value: /etc/podinfo/annotations}
                - {name: STEPS, value: "3000"}
                # Under ExitCode, the default of 75 would fail the job for good.
                - {name: GPUWARDEN_EXIT_CODE, value: "200"}
              resources:
                claims: [{name: gpu}]
              volumeMounts:
                - {name: code, mountPath: /code}
                - {name: podinfo, mountPath: /etc/podinfo}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: code
              configMap: {name: ddp-code}
            - name: podinfo
              downwardAPI:
                items:
                  - path: annotations
                    fieldRef: {fieldPath: metadata.annotations}
            - name: checkpoints
              persistentVolumeClaim: {claimName: ddp-checkpoints}
    Worker:
      replicas: 3
      restartPolicy: ExitCode
      template: *pod
