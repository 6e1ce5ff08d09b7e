# kubectl apply -k manifests/examples/training
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
configMapGenerator:
  - name: training-code
    files: [train.py]
