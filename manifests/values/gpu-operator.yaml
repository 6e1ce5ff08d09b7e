# The GPU Operator runs the driver in a container.
driver:
  root: /run/nvidia/driver
policy:
  repair:
    # These keep every GPU open. With repair.enabled, they leave a node while one of its GPUs is reset.
    pauseLabels:
      - nvidia.com/gpu.deploy.dcgm
      - nvidia.com/gpu.deploy.dcgm-dra
      - nvidia.com/gpu.deploy.dcgm-exporter
      - nvidia.com/gpu.deploy.dcgm-exporter-dra
      - nvidia.com/gpu.deploy.device-plugin
      - nvidia.com/gpu.deploy.gpu-feature-discovery
# An attached probe would block a driver upgrade or a change of MIG mode. For those, the operator
# sets its nvidia.com/gpu.deploy.* labels to "paused-for-…", and the probe then leaves the node.
probe:
  # Operators from July 2026 set this one, except in DRA mode, and wait until the probe has gone.
  clientLabel: nvidia.com/gpu.deploy.client
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          # In DRA mode the probe follows dcgm-exporter's label, but stays for gpuwarden's own reset.
          - matchExpressions:
              - {key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: In
                values: ["true", "false", paused-for-gpu-reset]
          # Older operators set neither, and don't pause the probe.
          - matchExpressions:
              - {key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}
              - {key: nvidia.com/gpu.deploy.dcgm-exporter-dra, operator: DoesNotExist}
              - {key: nvidia.com/gpu.present, operator: In, values: ["true"]}
