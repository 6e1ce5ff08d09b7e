name: Repair returns one GPU, and asks for a reboot when another's reset fails
policy:
  releaseAfter: 1s
  probe: {interval: 250ms, heartbeat: 10s}
  repair: {enabled: true, attempts: 1}
nodes:
  - {name: node-1, gpus: 2}
steps:
  - repairJob: {gpu: node-1/gpu-1, step: reset, outcome: fails}
  - inject: {gpu: node-1/gpu-0, what: ecc-uncorrectable}
  - inject: {gpu: node-1/gpu-1, what: reset-required}
  - expect:
      phase: {node-1/gpu-0: Released, node-1/gpu-1: Evicted}
      fenced: [node-1/gpu-1]
      events: [RepairFailed, Escalated]
