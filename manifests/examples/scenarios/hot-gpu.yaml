name: A hot MIG GPU takes no new work, keeps its job, and returns when it cools
policy:
  releaseAfter: 1s
  probe: {interval: 250ms, sustain: 1s, heartbeat: 10s}
nodes:
  - {name: node-1, gpus: 2, mig: {0: 7}}
steps:
  - pod: {name: inference, gpu: node-1/gpu-0}
  - inject: {gpu: node-1/gpu-0, what: thermal-throttle}
  - expect: {fenced: [node-1/gpu-0], noExecute: [], running: [inference], for: 1s}
  - inject: {gpu: node-1/gpu-0, what: cool}
  - expect: {fenced: [], running: [inference]}
