name: A lost GPU costs its own job, and its neighbours take no new ones
nodes:
  - {name: node-1, gpus: 2}
steps:
  - pod: {name: unlucky, gpu: node-1/gpu-0}
  - pod: {name: neighbour, gpu: node-1/gpu-1}
  - inject: {gpu: node-1/gpu-0, what: gpu-lost}
  - expect:
      fenced: [node-1/gpu-0, node-1/gpu-1]
      noExecute: [node-1/gpu-0]
      evicted: [unlucky]
      running: [neighbour]
