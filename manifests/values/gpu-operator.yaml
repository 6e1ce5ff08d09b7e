# The GPU Operator runs the driver in a container.
driver:
  root: /run/nvidia/driver
probe:
  # The operator takes this label away while it upgrades the driver or changes MIG mode, which an
  # attached probe would block. Operators from before July 2026 never set it: with one of those,
  # add --set probe.nodeSelector=null, or no probe is scheduled.
  nodeSelector:
    nvidia.com/gpu.deploy.client: "true"
