name: A workload's own bug, a power cap and a contained ECC error evict nobody
policy:
  probe: {interval: 250ms, sustain: 1s}
nodes:
  - {name: node-1, gpus: 3}
steps:
  - pod: {name: buggy, gpu: node-1/gpu-0}
  - pod: {name: busy, gpu: node-1/gpu-1}
  - pod: {name: contained, gpu: node-1/gpu-2}
  - inject: {gpu: node-1/gpu-0, what: application-error, value: 13}
  - inject: {gpu: node-1/gpu-1, what: power-cap}
  - inject: {gpu: node-1/gpu-2, what: ecc-contained}
  - expect: {noExecute: [], running: [buggy, busy, contained], for: 3s}
