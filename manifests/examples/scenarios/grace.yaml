name: A job gets its warning and its grace, even across a restart of the controller
nodes:
  - {name: node-1, gpus: 2}
steps:
  - pod: {name: training, gpu: node-1/gpu-0, grace: 25s}
  - inject: {gpu: node-1/gpu-0, what: reset-required}
  - expect: {warned: [training], fenced: [node-1/gpu-0]}
  - restart: controller
  - expect: {running: [training], for: 1s}
  - expect: {evicted: [training], noExecute: [node-1/gpu-0], within: 60s}
