# The GPU Operator runs the driver in a container.
driver:
  root: /run/nvidia/driver
probe:
  # An attached probe would block a driver upgrade or a change of MIG mode. For those, the operator
  # sets its nvidia.com/gpu.deploy.* labels to "paused-for-…", and the probe then leaves the node.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          # With the device plugin, in operators from July 2026.
          - matchExpressions:
              - {key: nvidia.com/gpu.deploy.client, operator: In, values: ["true"]}
          # In DRA mode there is no label for clients, so the probe follows dcgm-exporter's.
          - matchExpressions:
              - {key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}
              - {key: nvidia.com/gpu.deploy.dcgm-exporter-dra, operator: In, values: ["true", "false"]}
          # Older operators set neither, and don't pause the probe.
          - matchExpressions:
              - {key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}
              - {key: nvidia.com/gpu.deploy.dcgm-exporter-dra, operator: DoesNotExist}
              - {key: nvidia.com/gpu.present, operator: In, values: ["true"]}
