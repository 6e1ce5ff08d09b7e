name: One bad GPU costs one GPU, and comes back after a reset
policy:
  releaseAfter: 1s
  probe: {interval: 250ms, heartbeat: 10s}
nodes:
  - {name: node-1, gpus: 4}
steps:
  - pod: {name: unlucky, gpu: node-1/gpu-3}
  - pod: {name: neighbour, gpu: node-1/gpu-2}
  - inject: {gpu: node-1/gpu-3, what: ecc-uncorrectable}
  - expect:
      fenced: [node-1/gpu-3]
      noExecute: [node-1/gpu-3]
      evicted: [unlucky]
      running: [neighbour]
  - pod: {name: next, gpu: node-1/gpu-3, wait: false}
  - expect: {pending: [next], for: 1s}
  - inject: {gpu: node-1/gpu-3, what: reset}
  - expect:
      fenced: []
      phase: {node-1/gpu-3: Released}
      running: [next, neighbour]
