# Puts simulated GPUs beneath the probe. gpus.py creates them in its state directory.
policy:
  releaseAfter: 10s
  probe: {heartbeat: 30s}
probe:
  access: toolkit
  runtimeClassName: ""
  extraArgs:
    - --kmsg=/var/lib/gpuwarden/machine/kmsg
    - --host-root=/var/lib/gpuwarden/machine
  extraEnv:
    - name: GPUWARDEN_SIM_MACHINE
      value: /var/lib/gpuwarden/machine
    - name: PYTHONPATH
      value: /opt/gpuwarden/lib/python3.13/site-packages/gpuwarden_simulator/gpus/startup
