# What version 0.1.0 stored in a sandbox. Never edit this: add a file for each release.
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1-gpu.nvidia.com-0}
spec:
  driver: gpu.nvidia.com
  pool: {name: node-1, generation: 1, resourceSliceCount: 1}
  nodeName: node-1
  devices:
  - name: gpu-0
    attributes:
      productName: {string: NVIDIA H100 80GB HBM3}
      resource.kubernetes.io/pciBusID: {string: '0000:9a:00.0'}
      type: {string: gpu}
      uuid: {string: GPU-1d4bbd82-3803-5943-a9b2-851726d4d260}
  - name: gpu-1
    attributes:
      productName: {string: NVIDIA H100 80GB HBM3}
      resource.kubernetes.io/pciBusID: {string: '0000:18:00.0'}
      type: {string: gpu}
      uuid: {string: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1}
  - name: gpu-2
    attributes:
      productName: {string: NVIDIA H100 80GB HBM3}
      resource.kubernetes.io/pciBusID: {string: '0000:2a:00.0'}
      type: {string: gpu}
      uuid: {string: GPU-8a31ccce-de76-54af-8a4c-efea337205a7}
  - name: gpu-3
    attributes:
      productName: {string: NVIDIA H100 80GB HBM3}
      resource.kubernetes.io/pciBusID: {string: '0000:3b:00.0'}
      type: {string: gpu}
      uuid: {string: GPU-609a55b3-20a7-58be-9d8f-e7098f3ab5ca}
  - name: gpu-4
    attributes:
      productName: {string: NVIDIA H100 80GB HBM3}
      resource.kubernetes.io/pciBusID: {string: '0000:5d:00.0'}
      type: {string: gpu}
      uuid: {string: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47}
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUReport
metadata:
  name: node-1
  labels: {app.kubernetes.io/managed-by: gpuwarden}
spec:
  gpus:
    GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1:
      acknowledged: []
      detach: ee1343edad77
      repaired: []
status:
  blindSpots: []
  bootId: 25a595e9-ffcb-4235-8287-5f33df8ad131
  driverVersion: 580.95.05
  gpus:
  - baselines: {eccUncorrectable: 0, links: 262143, pcieWidth: 16, sign.remap_pending: 1}
    blindSpots: []
    detachedFor: ee1343edad77
    faults:
    - evidence: {remapPending: 1}
      id: reset-pending-1d0b66338d
      kind: reset-pending
      message: a row remap is pending
      since: '2026-12-25T07:46:23Z'
      xids: []
    - evidence: {}
      id: application-error-c5dc253156
      kind: application-error
      message: 'Xid 63: a row remap or page retirement was queued'
      since: '2026-12-25T07:46:23Z'
      xids: [63]
    index: 0
    minor: 1
    model: NVIDIA H100 80GB HBM3
    pci: '0000:18:00.0'
    resetsAlone: true
    serial: '1650701390833'
    sight: detached
    uuid: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1
  - baselines: {eccUncorrectable: 0, links: 262143, pcieWidth: 16, sign.gpu_at_limit: 1, sign.hardware_thermal: 1,
      sign.near_shutdown: 1, sign.software_thermal: 1}
    blindSpots: []
    faults:
    - evidence: {shutdownLimit: 95, temperature: 94}
      id: thermal-critical-a21e703128
      kind: thermal-critical
      message: "the GPU is at 94 \xB0C and shuts down at 95 \xB0C"
      since: '2026-12-25T07:46:24Z'
      xids: []
    - evidence: {clockReasons: 104, slowdownLimit: 89, temperature: 94}
      id: thermal-throttle-1386897b6d
      kind: thermal-throttle
      message: "the GPU is at 94 \xB0C and slows down at 89 \xB0C"
      since: '2026-12-25T07:46:25Z'
      xids: []
    - evidence: {clockReasons: 104}
      id: thermal-limited-e7fd0db777
      kind: thermal-limited
      message: software thermal slowdown
      since: '2026-12-25T07:46:25Z'
      xids: []
    index: 1
    minor: 2
    model: NVIDIA H100 80GB HBM3
    pci: 0000:2a:00.0
    resetsAlone: true
    serial: '1651650220455'
    sight: reading
    uuid: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
  - baselines: {eccUncorrectable: 0, links: 262143, pcieWidth: 16}
    blindSpots: []
    faults: []
    index: 2
    minor: 3
    model: NVIDIA H100 80GB HBM3
    pci: 0000:3b:00.0
    resetsAlone: true
    serial: '1651169954250'
    sight: reading
    uuid: GPU-609a55b3-20a7-58be-9d8f-e7098f3ab5ca
  - baselines: {eccUncorrectable: 0, links: 262143, pcieWidth: 16}
    blindSpots: []
    faults: []
    index: 3
    minor: 4
    model: NVIDIA H100 80GB HBM3
    pci: 0000:5d:00.0
    resetsAlone: true
    serial: '1652841836359'
    sight: reading
    uuid: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  - baselines: {eccUncorrectable: 0, links: 262143, pcieWidth: 16, sign.remap_failed: 1}
    blindSpots: []
    faults:
    - evidence: {remapFailed: 1}
      id: memory-failed-73ad4907c1
      kind: memory-failed
      message: 'Xid 64: a row remap or page retirement failed'
      since: '2026-12-25T07:46:23Z'
      xids: [64]
    index: 4
    minor: 0
    model: NVIDIA H100 80GB HBM3
    pci: 0000:9a:00.0
    resetsAlone: true
    serial: '1659850477152'
    sight: reading
    uuid: GPU-1d4bbd82-3803-5943-a9b2-851726d4d260
  heartbeat: '2026-12-25T07:46:26.930859Z'
  heartbeatSeconds: 10
  kernelLogCursor: 644:77510243:3.647946:63
  lastFault: '2026-12-25T07:46:26Z'
  summary: '5 GPUs: 2 healthy, 3 faulty (memory-failed, reset-pending, thermal-critical, thermal-limited,
    thermal-throttle)'
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUQuarantine
metadata: {name: gpu-1d4bbd82-3803-5943-a9b2-851726d4d260}
spec:
  holds: []
  target: {gpu: GPU-1d4bbd82-3803-5943-a9b2-851726d4d260}
status:
  acknowledged: []
  cause: memory-failed
  conditions:
  - {lastTransitionTime: '2026-12-25T07:46:24Z', message: 'fenced, and no pod is on it', reason: NoPods,
    status: 'True', type: Drained}
  countdown: {key: gpuwarden.dev/unhealthy, reason: 'memory-failed: Xid 64: a row remap or page retirement
      failed', spent: true, startedAt: '2026-12-25T07:46:23Z', value: memory-failed}
  devices:
  - {device: gpu-0, driver: gpu.nvidia.com, pool: node-1}
  episodes:
  - {startedAt: '2026-12-25T07:46:23.877425Z', strike: true}
  faults:
  - evidence: {remapFailed: 1}
    id: memory-failed-73ad4907c1
    kind: memory-failed
    message: 'Xid 64: a row remap or page retirement failed'
    seenAt: '2026-12-25T07:46:23.877425Z'
    since: '2026-12-25T07:46:23Z'
    xids: [64]
  fence: {budget: evict-class, since: '2026-12-25T07:46:23.877425Z', value: memory-failed}
  hardware: {model: NVIDIA H100 80GB HBM3, pci: '0000:9a:00.0', serial: '1659850477152'}
  history:
  - at: '2026-12-25T07:46:23.877425Z'
    fault:
      evidence: {}
      id: memory-failed-73ad4907c1
      kind: memory-failed
      message: 'Xid 64: a row remap or page retirement failed'
      since: '2026-12-25T07:46:23Z'
      xids: [64]
    message: 'memory-failed: Xid 64: a row remap or page retirement failed'
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T07:46:23.877425Z'
    message: '1 pod to go by 2026-12-25T07:46:23Z; memory-failed: Xid 64: a row remap or page retirement
      failed'
    pods: [default/victim]
    reason: Evicting
  - at: '2026-12-25T07:46:24.468123Z'
    message: 'memory-failed: Xid 64: a row remap or page retirement failed; out of service until the card
      is replaced or a person releases it'
    pods: []
    reason: Evicted
  - at: '2026-12-25T07:46:24.468123Z'
    message: 'node node-1 needs this GPU replaced: memory-failed: Xid 64: a row remap or page retirement
      failed; out of service until the card is replaced or a person releases it'
    pods: []
    reason: Escalated
  holds: []
  message: 'memory-failed: Xid 64: a row remap or page retirement failed; out of service until the card
    is replaced or a person releases it'
  node: node-1
  nodeNeeds: replace
  phase: Evicted
  pods: []
  remedy: replace
  since: '2026-12-25T07:46:24.468123Z'
  strikes: 1
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUQuarantine
metadata: {name: gpu-609a55b3-20a7-58be-9d8f-e7098f3ab5ca}
spec:
  holds:
  - {by: 'system:serviceaccount:default:operator', effect: NoSchedule, id: fan, reason: the fan rattles}
  target: {gpu: GPU-609a55b3-20a7-58be-9d8f-e7098f3ab5ca}
status:
  acknowledged: []
  cause: manual-hold
  conditions:
  - {lastTransitionTime: '2026-12-25T07:46:23Z', message: 'fenced, and no pod is on it', reason: NoPods,
    status: 'True', type: Drained}
  devices:
  - {device: gpu-3, driver: gpu.nvidia.com, pool: node-1}
  episodes: []
  faults: []
  fence: {budget: fence-only, since: '2026-12-25T07:46:23.822669Z', value: manual-hold}
  hardware: {model: NVIDIA H100 80GB HBM3, pci: '0000:3b:00.0', serial: '1651169954250'}
  history:
  - at: '2026-12-25T07:46:23.822669Z'
    by: system:serviceaccount:default:operator
    message: 'system:serviceaccount:default:operator placed a hold (NoSchedule): the fan rattles'
    pods: []
    reason: HoldPlaced
  - at: '2026-12-25T07:46:23.822669Z'
    message: 'manual-hold: the fan rattles; out of service until its holds are lifted'
    pods: []
    reason: Fenced
  holds: [fan]
  message: 'manual-hold: the fan rattles; out of service until its holds are lifted'
  node: node-1
  phase: Fenced
  pods: []
  since: '2026-12-25T07:46:23.822669Z'
  strikes: 0
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUQuarantine
metadata: {name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7}
spec:
  holds: []
  target: {gpu: GPU-8a31ccce-de76-54af-8a4c-efea337205a7}
status:
  acknowledged: []
  cause: thermal-critical
  conditions:
  - {lastTransitionTime: '2026-12-25T07:46:24Z', message: work is still on this GPU; see status.pods,
    reason: PodsRemain, status: 'False', type: Drained}
  countdown: {key: gpuwarden.dev/unhealthy, reason: "thermal-critical: the GPU is at 94 \xB0C and shuts\
      \ down at 95 \xB0C", spent: true, startedAt: '2026-12-25T07:46:25Z', value: thermal-critical}
  devices:
  - {device: gpu-2, driver: gpu.nvidia.com, pool: node-1}
  episodes:
  - {startedAt: '2026-12-25T07:46:24.267959Z', strike: false}
  faults:
  - evidence: {shutdownLimit: 95, temperature: 94}
    id: thermal-critical-a21e703128
    kind: thermal-critical
    message: "the GPU is at 94 \xB0C and shuts down at 95 \xB0C"
    seenAt: '2026-12-25T07:46:24.267959Z'
    since: '2026-12-25T07:46:24Z'
    xids: []
  - evidence: {clockReasons: 104, slowdownLimit: 89, temperature: 94}
    id: thermal-throttle-1386897b6d
    kind: thermal-throttle
    message: "the GPU is at 94 \xB0C and slows down at 89 \xB0C"
    seenAt: '2026-12-25T07:46:25.948107Z'
    since: '2026-12-25T07:46:25Z'
    xids: []
  - evidence: {clockReasons: 104}
    id: thermal-limited-e7fd0db777
    kind: thermal-limited
    message: software thermal slowdown
    seenAt: '2026-12-25T07:46:25.948107Z'
    since: '2026-12-25T07:46:25Z'
    xids: []
  fence: {budget: evict-class, since: '2026-12-25T07:46:24.267959Z', value: thermal-critical}
  hardware: {model: NVIDIA H100 80GB HBM3, pci: '0000:2a:00.0', serial: '1651650220455'}
  history:
  - at: '2026-12-25T07:46:24.267959Z'
    fault:
      evidence: {shutdownLimit: 95, temperature: 94}
      id: thermal-critical-a21e703128
      kind: thermal-critical
      message: "the GPU is at 94 \xB0C and shuts down at 95 \xB0C"
      since: '2026-12-25T07:46:24Z'
      xids: []
    message: "thermal-critical: the GPU is at 94 \xB0C and shuts down at 95 \xB0C"
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T07:46:24.267959Z'
    message: "1 pod to go by 2026-12-25T07:56:25Z; thermal-critical: the GPU is at 94 \xB0C and shuts\
      \ down at 95 \xB0C"
    pods: [default/patient]
    reason: Evicting
  - at: '2026-12-25T07:46:25.948107Z'
    fault:
      evidence: {clockReasons: 104, slowdownLimit: 89, temperature: 94}
      id: thermal-throttle-1386897b6d
      kind: thermal-throttle
      message: "the GPU is at 94 \xB0C and slows down at 89 \xB0C"
      since: '2026-12-25T07:46:25Z'
      xids: []
    message: "thermal-throttle: the GPU is at 94 \xB0C and slows down at 89 \xB0C"
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T07:46:25.948107Z'
    fault:
      evidence: {clockReasons: 104}
      id: thermal-limited-e7fd0db777
      kind: thermal-limited
      message: software thermal slowdown
      since: '2026-12-25T07:46:25Z'
      xids: []
    message: 'thermal-limited: software thermal slowdown'
    pods: []
    reason: FaultRaised
  holds: []
  message: "1 pod to go by 2026-12-25T07:56:25Z; thermal-critical: the GPU is at 94 \xB0C and shuts down\
    \ at 95 \xB0C"
  node: node-1
  phase: Evicting
  pods:
  - advice: []
    claim: patient-gpu-zdk7b
    disruptionBudgets: []
    evictAt: '2026-12-25T07:56:25Z'
    name: patient
    namespace: default
    uid: f14be43c-669a-4b78-9d81-9f8b6205b2a0
  remedy: wait
  since: '2026-12-25T07:46:24.267959Z'
  strikes: 0
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUQuarantine
metadata: {name: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1}
spec:
  holds: []
  target: {gpu: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1}
status:
  acknowledged: []
  cause: reset-pending
  conditions:
  - {lastTransitionTime: '2026-12-25T07:46:24Z', message: 'fenced, and no pod is on it', reason: NoPods,
    status: 'True', type: Drained}
  devices:
  - {device: gpu-1, driver: gpu.nvidia.com, pool: node-1}
  episodes:
  - {startedAt: '2026-12-25T07:46:23.907054Z', strike: false}
  faults:
  - evidence: {remapPending: 1}
    id: reset-pending-1d0b66338d
    kind: reset-pending
    message: a row remap is pending
    seenAt: '2026-12-25T07:46:23.907054Z'
    since: '2026-12-25T07:46:23Z'
    xids: []
  fence: {budget: fence-only, since: '2026-12-25T07:46:23.907054Z', value: reset-pending}
  hardware: {model: NVIDIA H100 80GB HBM3, pci: '0000:18:00.0', serial: '1650701390833'}
  history:
  - at: '2026-12-25T07:46:23.907054Z'
    fault:
      evidence: {remapPending: 1}
      id: reset-pending-1d0b66338d
      kind: reset-pending
      message: a row remap is pending
      since: '2026-12-25T07:46:23Z'
      xids: []
    message: 'reset-pending: a row remap is pending'
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T07:46:23.907054Z'
    message: 'reset-pending: a row remap is pending; out of service until the GPU is reset or the node
      reboots'
    pods: []
    reason: Fenced
  - at: '2026-12-25T07:46:24.017897Z'
    message: 'attempt 1: asking the probe to let go of the GPU'
    pods: []
    reason: RepairDetaching
  - at: '2026-12-25T07:46:24.017897Z'
    message: 'repair attempt 1: asking the probe to let go of the GPU'
    pods: []
    reason: Repairing
  - at: '2026-12-25T07:46:24.258483Z'
    message: 'attempt 1: running the reset Job'
    pods: []
    reason: RepairResetting
  holds: []
  message: 'repair attempt 1: running the reset Job'
  node: node-1
  phase: Repairing
  pods: []
  remedy: reset
  repair:
    attempt: 1
    faults: [reset-pending-1d0b66338d]
    id: ee1343edad77
    jobSeen: true
    message: running the reset Job
    since: '2026-12-25T07:46:24.258483Z'
    step: Resetting
  since: '2026-12-25T07:46:24.017897Z'
  strikes: 0
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUQuarantine
metadata: {name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47}
spec:
  holds: []
  target: {gpu: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47}
status:
  acknowledged: []
  cause: ecc-uncorrectable
  conditions:
  - {lastTransitionTime: '2026-12-25T07:46:23Z', message: new work can be given this GPU, reason: NotFenced,
    status: 'False', type: Drained}
  devices:
  - {device: gpu-4, driver: gpu.nvidia.com, pool: node-1}
  episodes:
  - {endedAt: '2026-12-25T07:46:23.721718Z', startedAt: '2026-12-25T07:46:21.224661Z', strike: true}
  faults: []
  hardware: {model: NVIDIA H100 80GB HBM3, pci: '0000:5d:00.0', serial: '1652841836359'}
  history:
  - at: '2026-12-25T07:46:21.224661Z'
    fault:
      evidence: {}
      id: ecc-uncorrectable-9643da2dd6
      kind: ecc-uncorrectable
      message: 'Xid 95: uncontained memory error; a reset by hand can''t be seen here, so it takes a repair
        Job, a reboot or a release'
      since: '2026-12-25T07:46:21Z'
      xids: [48, 95]
    message: 'ecc-uncorrectable: Xid 95: uncontained memory error; a reset by hand can''t be seen here,
      so it takes a repair Job, a reboot or a release'
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T07:46:21.224661Z'
    message: 'ecc-uncorrectable: Xid 95: uncontained memory error; a reset by hand can''t be seen here,
      so it takes a repair Job, a reboot or a release; out of service until the GPU is reset or the node
      reboots'
    pods: []
    reason: Evicted
  - at: '2026-12-25T07:46:21.352424Z'
    message: 'attempt 1: asking the probe to let go of the GPU'
    pods: []
    reason: RepairDetaching
  - at: '2026-12-25T07:46:21.352424Z'
    message: 'repair attempt 1: asking the probe to let go of the GPU'
    pods: []
    reason: Repairing
  - at: '2026-12-25T07:46:21.476677Z'
    message: 'attempt 1: running the reset Job'
    pods: []
    reason: RepairResetting
  - at: '2026-12-25T07:46:22.550991Z'
    message: 'attempt 1: the reset Job succeeded; reading the GPU again'
    pods: []
    reason: RepairReading
  - at: '2026-12-25T07:46:22.718844Z'
    message: ecc-uncorrectable is no longer open
    pods: []
    reason: FaultCleared
  - at: '2026-12-25T07:46:22.718844Z'
    message: 'attempt 1: the GPU reads clean'
    pods: []
    reason: RepairSucceeded
  - at: '2026-12-25T07:46:22.718844Z'
    message: clean; it returns on the first clean report after 2026-12-25T07:46:23Z
    pods: []
    reason: Recovering
  - at: '2026-12-25T07:46:23.721718Z'
    message: in service
    pods: []
    reason: Released
  holds: []
  message: in service
  node: node-1
  phase: Released
  pods: []
  since: '2026-12-25T07:46:23.721718Z'
  strikes: 1
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUEviction
metadata:
  name: gpu-1d4bbd82-3803-5943-a9b2-851726d4d260-1798184783
  labels: {app.kubernetes.io/managed-by: gpuwarden}
spec:
  at: '2026-12-25T07:46:23Z'
  cause: memory-failed
  node: node-1
  pods: [default/victim]
  quarantine: gpu-1d4bbd82-3803-5943-a9b2-851726d4d260
  reason: 'memory-failed: Xid 64: a row remap or page retirement failed'
  target: {gpu: GPU-1d4bbd82-3803-5943-a9b2-851726d4d260}
---
apiVersion: gpuwarden.dev/v1alpha1
kind: GPUEviction
metadata:
  name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7-1798184785
  labels: {app.kubernetes.io/managed-by: gpuwarden}
spec:
  at: '2026-12-25T07:46:25Z'
  cause: thermal-critical
  node: node-1
  pods: [default/patient]
  quarantine: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  reason: "thermal-critical: the GPU is at 94 \xB0C and shuts down at 95 \xB0C"
  target: {gpu: GPU-8a31ccce-de76-54af-8a4c-efea337205a7}
