# The NVIDIA driver is installed on the host. Label each GPU node:
#   kubectl label node NAME nvidia.com/gpu.present=true
driver:
  root: /
probe:
  nodeSelector:
    nvidia.com/gpu.present: "true"
