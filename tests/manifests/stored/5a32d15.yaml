# What commit 5a32d15 stored for a warned job, a maintenance, a failed check-up and their histories.
# Never edit this: add a file for each release.
kind: ResourceSlice
metadata:
  name: node-1-gpu.nvidia.com-0
  uid: 2889398f-ca58-4ba2-938e-8094505ab932
  generation: 2
  creationTimestamp: '2026-12-26T12:16:29Z'
spec:
  driver: gpu.nvidia.com
  pool:
    name: node-1
    generation: 1798287395121694
    resourceSliceCount: 1
  nodeName: node-1
  devices:
  - name: gpu-0
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: 0000:ab:00.0
      type:
        string: gpu
      uuid:
        string: GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70
  - name: gpu-1
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: '0000:18:00.0'
      type:
        string: gpu
      uuid:
        string: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1
  - name: gpu-2
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: 0000:2a:00.0
      type:
        string: gpu
      uuid:
        string: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
  - name: gpu-3
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: 0000:3b:00.0
      type:
        string: gpu
      uuid:
        string: GPU-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
  - name: gpu-4
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: 0000:5d:00.0
      type:
        string: gpu
      uuid:
        string: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  - name: gpu-5
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: 0000:9a:00.0
      type:
        string: gpu
      uuid:
        string: GPU-1d4bbd82-3803-5943-a9b2-851726d4d260
---
kind: Pod
metadata:
  name: train-0
  namespace: default
  uid: b42d624e-070b-4cce-9def-1cc26bdade1a
  generation: 1
  creationTimestamp: '2026-12-26T12:16:29Z'
  labels:
    ray.io/cluster: train
  annotations:
    gpuwarden.dev/checkpoint-by: '2035-12-24T12:16:35Z'
    gpuwarden.dev/evict-at: '2035-12-24T12:16:35Z'
    gpuwarden.dev/reason: 'ecc-uncorrectable: Xid 95: uncontained memory error'
    gpuwarden.dev/warned-by: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70
spec:
  containers:
  - name: main
    image: example.com/workload
    resources:
      claims:
      - name: gpu
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    imagePullPolicy: Always
  restartPolicy: Never
  terminationGracePeriodSeconds: 30
  dnsPolicy: ClusterFirst
  nodeSelector:
    kubernetes.io/hostname: node-1
  nodeName: node-1
  securityContext: {}
  schedulerName: default-scheduler
  tolerations:
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  - key: node.kubernetes.io/unreachable
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  priority: 0
  enableServiceLinks: true
  preemptionPolicy: PreemptLowerPriority
  resourceClaims:
  - name: gpu
    resourceClaimTemplateName: train-0
status:
  phase: Running
  conditions:
  - type: ContainersReady
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-26T12:16:29Z'
  - type: Ready
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-26T12:16:29Z'
  - type: PodScheduled
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-26T12:16:29Z'
  startTime: '2026-12-26T12:16:29Z'
  containerStatuses:
  - name: main
    state:
      running:
        startedAt: '2026-12-26T12:16:29Z'
    lastState: {}
    ready: true
    restartCount: 0
    image: example.com/workload
    imageID: ''
  qosClass: BestEffort
  resourceClaimStatuses:
  - name: gpu
    resourceClaimName: train-0-gpu-7xsd9
---
kind: Pod
metadata:
  name: train-1
  namespace: default
  uid: d1641f81-8a8d-4d80-8697-b04c4d111cf0
  generation: 1
  creationTimestamp: '2026-12-26T12:16:29Z'
  labels:
    ray.io/cluster: train
  annotations:
    gpuwarden.dev/checkpoint-by: '2035-12-24T12:16:35Z'
spec:
  containers:
  - name: main
    image: example.com/workload
    resources:
      claims:
      - name: gpu
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    imagePullPolicy: Always
  restartPolicy: Never
  terminationGracePeriodSeconds: 30
  dnsPolicy: ClusterFirst
  nodeSelector:
    kubernetes.io/hostname: node-1
  nodeName: node-1
  securityContext: {}
  schedulerName: default-scheduler
  tolerations:
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  - key: node.kubernetes.io/unreachable
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  priority: 0
  enableServiceLinks: true
  preemptionPolicy: PreemptLowerPriority
  resourceClaims:
  - name: gpu
    resourceClaimTemplateName: train-1
status:
  phase: Running
  conditions:
  - type: ContainersReady
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-26T12:16:29Z'
  - type: Ready
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-26T12:16:29Z'
  - type: PodScheduled
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-26T12:16:29Z'
  startTime: '2026-12-26T12:16:29Z'
  containerStatuses:
  - name: main
    state:
      running:
        startedAt: '2026-12-26T12:16:29Z'
    lastState: {}
    ready: true
    restartCount: 0
    image: example.com/workload
    imageID: ''
  qosClass: BestEffort
  resourceClaimStatuses:
  - name: gpu
    resourceClaimName: train-1-gpu-jvgwv
---
kind: ResourceClaim
metadata:
  name: train-0-gpu-7xsd9
  generateName: train-0-gpu-
  namespace: default
  uid: 25a5dd7e-6f95-49f1-b48c-0397057c00bf
  creationTimestamp: '2026-12-26T12:16:29Z'
  annotations:
    resource.kubernetes.io/pod-claim-name: gpu
  ownerReferences:
  - apiVersion: v1
    kind: Pod
    name: train-0
    uid: b42d624e-070b-4cce-9def-1cc26bdade1a
    controller: true
    blockOwnerDeletion: true
  finalizers:
  - resource.kubernetes.io/delete-protection
spec:
  devices:
    requests:
    - name: gpu
      exactly:
        deviceClassName: gpu.nvidia.com
        selectors:
        - cel:
            expression: device.driver == 'gpu.nvidia.com' && 'uuid' in device.attributes['gpu.nvidia.com']
              && device.attributes['gpu.nvidia.com'].uuid == 'GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70'
        allocationMode: ExactCount
        count: 1
        tolerations:
        - key: gpuwarden.dev/unhealthy
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 283824000
status:
  allocation:
    devices:
      results:
      - request: gpu
        driver: gpu.nvidia.com
        pool: node-1
        device: gpu-0
    nodeSelector:
      nodeSelectorTerms:
      - matchFields:
        - key: metadata.name
          operator: In
          values:
          - node-1
  reservedFor:
  - resource: pods
    name: train-0
    uid: b42d624e-070b-4cce-9def-1cc26bdade1a
---
kind: ResourceClaim
metadata:
  name: train-1-gpu-jvgwv
  generateName: train-1-gpu-
  namespace: default
  uid: f2752687-de3f-480a-9457-7ea38a4ae05a
  creationTimestamp: '2026-12-26T12:16:29Z'
  annotations:
    resource.kubernetes.io/pod-claim-name: gpu
  ownerReferences:
  - apiVersion: v1
    kind: Pod
    name: train-1
    uid: d1641f81-8a8d-4d80-8697-b04c4d111cf0
    controller: true
    blockOwnerDeletion: true
  finalizers:
  - resource.kubernetes.io/delete-protection
spec:
  devices:
    requests:
    - name: gpu
      exactly:
        deviceClassName: gpu.nvidia.com
        selectors:
        - cel:
            expression: device.driver == 'gpu.nvidia.com' && 'uuid' in device.attributes['gpu.nvidia.com']
              && device.attributes['gpu.nvidia.com'].uuid == 'GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1'
        allocationMode: ExactCount
        count: 1
        tolerations:
        - key: gpuwarden.dev/unhealthy
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 283824000
status:
  allocation:
    devices:
      results:
      - request: gpu
        driver: gpu.nvidia.com
        pool: node-1
        device: gpu-1
    nodeSelector:
      nodeSelectorTerms:
      - matchFields:
        - key: metadata.name
          operator: In
          values:
          - node-1
  reservedFor:
  - resource: pods
    name: train-1
    uid: d1641f81-8a8d-4d80-8697-b04c4d111cf0
---
kind: GPUReport
metadata:
  creationTimestamp: '2026-12-26T12:16:32Z'
  generation: 3
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: node-1
  uid: 4d20591b-e8fc-4da3-bd54-36227ed0dd22
spec:
  checked:
    GPU-1d4bbd82-3803-5943-a9b2-851726d4d260: '2026-12-26T12:16:34.451332Z'
    GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70: '2026-12-26T12:16:34.451332Z'
    GPU-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9: '2026-12-26T12:16:40.721284Z'
    GPU-8a31ccce-de76-54af-8a4c-efea337205a7: '2026-12-26T12:16:34.451332Z'
    GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1: '2026-12-26T12:16:34.451332Z'
    GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47: '2026-12-26T12:16:34.451332Z'
status:
  blindSpots: []
  bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
  driverVersion: 580.95.05
  gpus:
  - baselines:
      eccUncorrectable: 0
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults: []
    index: 0
    minor: 1
    model: NVIDIA H100 80GB HBM3
    pci: '0000:18:00.0'
    resetsAlone: true
    serial: '1650701390833'
    sight: reading
    uuid: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1
  - baselines:
      eccUncorrectable: 0
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults: []
    index: 1
    minor: 2
    model: NVIDIA H100 80GB HBM3
    pci: 0000:2a:00.0
    resetsAlone: true
    serial: '1651650220455'
    sight: reading
    uuid: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
  - baselines:
      eccUncorrectable: 0
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults: []
    index: 2
    minor: 3
    model: NVIDIA H100 80GB HBM3
    pci: 0000:3b:00.0
    resetsAlone: true
    serial: '1653018905257'
    sight: reading
    uuid: GPU-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
  - baselines:
      eccUncorrectable: 0
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults:
    - evidence: {}
      id: reset-required-d9f004aeaf
      kind: reset-required
      message: 'Xid 119: the GSP firmware timed out; a reset by hand can''t be seen here, so it takes
        a repair Job, a reboot or a release'
      since: '2026-12-26T12:16:34Z'
      xids:
      - 119
    index: 3
    minor: 4
    model: NVIDIA H100 80GB HBM3
    pci: 0000:5d:00.0
    resetsAlone: true
    serial: '1652841836359'
    sight: reading
    uuid: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  - baselines:
      eccUncorrectable: 0
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults: []
    index: 4
    minor: 5
    model: NVIDIA H100 80GB HBM3
    pci: 0000:9a:00.0
    resetsAlone: true
    serial: '1659850477152'
    sight: reading
    uuid: GPU-1d4bbd82-3803-5943-a9b2-851726d4d260
  - baselines:
      eccUncorrectable: 1
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults:
    - evidence:
        eccUncorrectable: 1
      id: ecc-uncorrectable-a714876c2e
      kind: ecc-uncorrectable
      message: 'Xid 95: uncontained memory error'
      since: '2026-12-26T12:16:34Z'
      xids:
      - 48
      - 95
    index: 5
    minor: 0
    model: NVIDIA H100 80GB HBM3
    pci: 0000:ab:00.0
    resetsAlone: true
    serial: '1656086901360'
    sight: reading
    uuid: GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70
  heartbeat: '2026-12-26T12:16:44.545094Z'
  heartbeatSeconds: 10
  kernelLogCursor: 490:223964e2:5.281475:119
  lastFault: '2026-12-26T12:16:44Z'
  ports:
  - address: 0000:18:01.0/1
    down: false
    gpus:
    - '0000:18:00.0'
    name: mlx5_0/1
    up: true
  - address: 0000:2a:01.0/1
    down: false
    gpus:
    - 0000:2a:00.0
    name: mlx5_1/1
    up: true
  - address: 0000:3b:01.0/1
    down: false
    gpus:
    - 0000:3b:00.0
    name: mlx5_2/1
    up: true
  - address: 0000:5d:01.0/1
    down: false
    gpus:
    - 0000:5d:00.0
    name: mlx5_3/1
    up: true
  - address: 0000:9a:01.0/1
    down: false
    gpus:
    - 0000:9a:00.0
    name: mlx5_4/1
    up: true
  - address: 0000:ab:01.0/1
    down: false
    gpus:
    - 0000:ab:00.0
    name: mlx5_5/1
    up: true
  summary: '6 GPUs: 4 healthy, 2 faulty (ecc-uncorrectable, reset-required)'
---
kind: GPUMaintenance
metadata:
  creationTimestamp: '2026-12-26T12:16:34Z'
  generation: 1
  name: maintenance-firmware
  uid: 7f28b388-bc44-42a5-8508-ae7c052c3a56
spec:
  by: ada
  effect: NoExecute
  reason: new firmware
  targets:
  - gpu: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
status:
  accepted:
    by: ada
    effect: NoExecute
    nodes: []
    reason: new firmware
    targets:
    - gpu: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
  message: ''
  observedGeneration: 1
---
kind: GPUQuarantine
metadata:
  annotations:
    gpuwarden.dev/first-status: '{"node":"node-1","hardware":{"pci":"0000:ab:00.0","model":"NVIDIA H100
      80GB HBM3","serial":"1656086901360"},"devices":[{"driver":"gpu.nvidia.com","pool":"node-1","device":"gpu-0"}],"faults":[{"id":"ecc-uncorrectable-a714876c2e","kind":"ecc-uncorrectable","since":"2026-12-26T12:16:34Z","message":"Xid
      95: uncontained memory error","xids":[48,95],"seenAt":"2026-12-26T12:16:34.567675Z"}],"fence":{"since":"2026-12-26T12:16:34.567675Z","value":"ecc-uncorrectable","budget":"evict-class"},"episodes":[{"startedAt":"2026-12-26T12:16:34.567675Z","strike":true}],"strikes":1,"history":[{"at":"2026-12-26T12:16:34.567675Z","reason":"FaultRaised","message":"ecc-uncorrectable:
      Xid 95: uncontained memory error","fault":{"id":"ecc-uncorrectable-a714876c2e","kind":"ecc-uncorrectable","since":"2026-12-26T12:16:34Z","message":"Xid
      95: uncontained memory error","xids":[48,95]}}]}'
  creationTimestamp: '2026-12-26T12:16:34Z'
  generation: 1
  name: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70
  uid: 8309f70b-0271-4f55-a68a-f45f32e2188e
spec:
  holds: []
  target:
    gpu: GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70
status:
  acknowledged: []
  cause: ecc-uncorrectable
  conditions:
  - lastTransitionTime: '2026-12-26T12:16:34Z'
    message: work is still on this GPU; see status.pods
    reason: PodsRemain
    status: 'False'
    type: Drained
  countdown:
    key: gpuwarden.dev/unhealthy
    reason: 'ecc-uncorrectable: Xid 95: uncontained memory error'
    spent: true
    startedAt: '2026-12-26T12:16:35Z'
    value: ecc-uncorrectable
  devices:
  - device: gpu-0
    driver: gpu.nvidia.com
    pool: node-1
  endedHolds: []
  episodes:
  - startedAt: '2026-12-26T12:16:34.567675Z'
    strike: true
  faults:
  - evidence:
      eccUncorrectable: 1
    id: ecc-uncorrectable-a714876c2e
    kind: ecc-uncorrectable
    message: 'Xid 95: uncontained memory error'
    seenAt: '2026-12-26T12:16:34.567675Z'
    since: '2026-12-26T12:16:34Z'
    xids:
    - 48
    - 95
  fence:
    budget: evict-class
    since: '2026-12-26T12:16:34.567675Z'
    value: ecc-uncorrectable
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: 0000:ab:00.0
    serial: '1656086901360'
  history:
  - at: '2026-12-26T12:16:34.567675Z'
    fault:
      evidence: {}
      id: ecc-uncorrectable-a714876c2e
      kind: ecc-uncorrectable
      message: 'Xid 95: uncontained memory error'
      since: '2026-12-26T12:16:34Z'
      xids:
      - 48
      - 95
    message: 'ecc-uncorrectable: Xid 95: uncontained memory error'
    pods: []
    reason: FaultRaised
  - at: '2026-12-26T12:16:34.593791Z'
    message: '1 pod to go by 2035-12-24T12:16:35Z; ecc-uncorrectable: Xid 95: uncontained memory error'
    pods:
    - default/train-0
    reason: Evicting
  holds: []
  incidents:
  - bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
    evicts: true
    evidence: {}
    fault: ecc-uncorrectable
    faultId: ecc-uncorrectable-a714876c2e
    jobs:
    - default/train
    message: 'Xid 95: uncontained memory error'
    node: node-1
    observed: false
    reboots: 0
    relapses: 0
    repeat: hardware
    startedAt: '2026-12-26T12:16:34.567675Z'
    xids:
    - 48
    - 95
  jobPods:
  - created: '2026-12-26T12:16:29Z'
    evictAt: '2035-12-24T12:16:35Z'
    evicted: false
    job:
      kind: RayCluster
      name: train
      namespace: default
      selector: ray.io/cluster=train
    name: train-0
    uid: b42d624e-070b-4cce-9def-1cc26bdade1a
  maintenance: []
  message: '1 pod to go by 2035-12-24T12:16:35Z; ecc-uncorrectable: Xid 95: uncontained memory error'
  node: node-1
  phase: Evicting
  pods:
  - advice: []
    claim: train-0-gpu-7xsd9
    disruptionBudgets: []
    evictAt: '2035-12-24T12:16:35Z'
    graceFrom: '2026-12-26T12:16:35Z'
    name: train-0
    namespace: default
    uid: b42d624e-070b-4cce-9def-1cc26bdade1a
    warnedBy: Annotation
  remedy: reset
  since: '2026-12-26T12:16:34.593791Z'
  strikes: 1
  terms: []
---
kind: GPUQuarantine
metadata:
  creationTimestamp: '2026-12-26T12:16:39Z'
  generation: 1
  name: gpu-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
  uid: 0d84fa69-31d8-4ffb-8b7e-606a01288e72
spec:
  checkup:
    at: '2026-12-26T12:16:39.494692Z'
    new: true
  holds: []
  target:
    gpu: GPU-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
status:
  acknowledged: []
  cause: diagnostic-failed
  checkup:
    at: '2026-12-26T12:16:39.494692Z'
    jobSeen: true
    jobStarted: true
    message: 'Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
    new: true
    node: node-1
    result: Failed
    since: '2026-12-26T12:16:40.721284Z'
    stalls: 0
  conditions:
  - lastTransitionTime: '2026-12-26T12:16:40Z'
    message: fenced, and no pod is on it
    reason: NoPods
    status: 'True'
    type: Drained
  devices:
  - device: gpu-3
    driver: gpu.nvidia.com
    pool: node-1
  endedHolds: []
  episodes:
  - startedAt: '2026-12-26T12:16:40.721284Z'
    strike: false
  faults:
  - evidence: {}
    id: gpuwarden-checkup-2d42a3ca9518
    kind: diagnostic-failed
    message: 'Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
    seenAt: '2026-12-26T12:16:40.721284Z'
    since: '2026-12-26T12:16:40.721284Z'
    xids: []
  fence:
    budget: fence-only
    since: '2026-12-26T12:16:39.512098Z'
    value: check-up
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: 0000:3b:00.0
    serial: '1653018905257'
  history:
  - at: '2026-12-26T12:16:39.512098Z'
    message: 'check-up: it is new to this node; out of service until its check-up has passed; waiting
      for it to be fenced and idle'
    pods: []
    reason: Fenced
  - at: '2026-12-26T12:16:40.721284Z'
    message: 'Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
    pods: []
    reason: CheckupFailed
  - at: '2026-12-26T12:16:40.721284Z'
    fault:
      evidence: {}
      id: gpuwarden-checkup-2d42a3ca9518
      kind: diagnostic-failed
      message: 'Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
      since: '2026-12-26T12:16:40.721284Z'
      xids: []
    message: 'diagnostic-failed: Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
    pods: []
    reason: FaultRaised
  holds: []
  incidents:
  - bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
    evicts: false
    evidence: {}
    fault: diagnostic-failed
    faultId: gpuwarden-checkup-2d42a3ca9518
    jobs: []
    message: 'Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
    node: node-1
    observed: false
    reboots: 0
    relapses: 0
    repeat: hardware
    startedAt: '2026-12-26T12:16:40.721284Z'
    xids: []
  jobPods: []
  maintenance: []
  message: 'diagnostic-failed: Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error; out of service
    until a repair resets and tests it again, or a person releases it'
  node: node-1
  phase: Fenced
  pods: []
  remedy: reset
  since: '2026-12-26T12:16:39.512098Z'
  strikes: 0
  terms: []
---
kind: GPUQuarantine
metadata:
  creationTimestamp: '2026-12-26T12:16:35Z'
  generation: 1
  name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  uid: 25535c38-ce32-4420-8ca3-ec4ba5107801
spec:
  holds: []
  target:
    gpu: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
status:
  acknowledged: []
  cause: maintenance
  conditions:
  - lastTransitionTime: '2026-12-26T12:16:35Z'
    message: fenced, and no pod is on it
    reason: NoPods
    status: 'True'
    type: Drained
  countdown:
    key: gpuwarden.dev/unhealthy
    maintenance: maintenance-firmware
    reason: 'maintenance: new firmware'
    spent: false
    startedAt: '2026-12-26T12:16:35Z'
    value: manual-hold
  devices:
  - device: gpu-2
    driver: gpu.nvidia.com
    pool: node-1
  endedHolds: []
  episodes: []
  faults: []
  fence:
    budget: maintenance
    since: '2026-12-26T12:16:35.030634Z'
    value: manual-hold
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: 0000:2a:00.0
    serial: '1651650220455'
  history:
  - at: '2026-12-26T12:16:35.030634Z'
    by: ada
    message: 'ada''s hold maintenance-firmware began (NoExecute): new firmware'
    pods: []
    reason: HoldPlaced
  - at: '2026-12-26T12:16:35.030634Z'
    message: 'maintenance: new firmware; out of service until its holds are lifted'
    pods: []
    reason: Evicted
  holds: []
  incidents: []
  jobPods: []
  maintenance:
  - begun: true
    by: ada
    effect: NoExecute
    force: false
    id: maintenance-firmware
    reason: new firmware
    wholeNode: false
  message: 'maintenance: new firmware; out of service until its holds are lifted'
  node: node-1
  phase: Evicted
  pods: []
  since: '2026-12-26T12:16:35.030634Z'
  strikes: 0
  terms: []
---
kind: GPUQuarantine
metadata:
  annotations:
    gpuwarden.dev/first-status: '{"node":"node-1","hardware":{"pci":"0000:5d:00.0","model":"NVIDIA H100
      80GB HBM3","serial":"1652841836359"},"devices":[{"driver":"gpu.nvidia.com","pool":"node-1","device":"gpu-4"}],"faults":[{"id":"reset-required-d9f004aeaf","kind":"reset-required","since":"2026-12-26T12:16:34Z","message":"Xid
      119: the GSP firmware timed out","xids":[119],"seenAt":"2026-12-26T12:16:34.762152Z"}],"fence":{"since":"2026-12-26T12:16:34.762152Z","value":"reset-required","budget":"evict-class"},"episodes":[{"startedAt":"2026-12-26T12:16:34.762152Z","strike":true}],"strikes":1,"history":[{"at":"2026-12-26T12:16:34.762152Z","reason":"FaultRaised","message":"reset-required:
      Xid 119: the GSP firmware timed out","fault":{"id":"reset-required-d9f004aeaf","kind":"reset-required","since":"2026-12-26T12:16:34Z","message":"Xid
      119: the GSP firmware timed out","xids":[119]}}]}'
  creationTimestamp: '2026-12-26T12:16:34Z'
  generation: 1
  name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  uid: c3cecdbf-9818-41c8-ac36-743fb102f55f
spec:
  holds: []
  target:
    gpu: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
status:
  acknowledged: []
  cause: reset-required
  conditions:
  - lastTransitionTime: '2026-12-26T12:16:34Z'
    message: fenced, and no pod is on it
    reason: NoPods
    status: 'True'
    type: Drained
  countdown:
    key: gpuwarden.dev/unhealthy
    reason: 'reset-required: Xid 119: the GSP firmware timed out'
    spent: false
    startedAt: '2026-12-26T12:16:34Z'
    value: reset-required
  devices:
  - device: gpu-4
    driver: gpu.nvidia.com
    pool: node-1
  endedHolds: []
  episodes:
  - startedAt: '2026-12-26T12:16:34.762152Z'
    strike: true
  faults:
  - evidence: {}
    id: reset-required-d9f004aeaf
    kind: reset-required
    message: 'Xid 119: the GSP firmware timed out; a reset by hand can''t be seen here, so it takes a
      repair Job, a reboot or a release'
    seenAt: '2026-12-26T12:16:34.762152Z'
    since: '2026-12-26T12:16:34Z'
    xids:
    - 119
  fence:
    budget: evict-class
    since: '2026-12-26T12:16:34.762152Z'
    value: reset-required
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: 0000:5d:00.0
    serial: '1652841836359'
  history:
  - at: '2026-12-26T12:16:34.762152Z'
    fault:
      evidence: {}
      id: reset-required-d9f004aeaf
      kind: reset-required
      message: 'Xid 119: the GSP firmware timed out'
      since: '2026-12-26T12:16:34Z'
      xids:
      - 119
    message: 'reset-required: Xid 119: the GSP firmware timed out'
    pods: []
    reason: FaultRaised
  - at: '2026-12-26T12:16:34.882421Z'
    message: 'reset-required: Xid 119: the GSP firmware timed out; out of service until the GPU is reset
      or the node reboots'
    pods: []
    reason: Evicted
  holds: []
  incidents:
  - bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
    evicts: true
    evidence: {}
    fault: reset-required
    faultId: reset-required-d9f004aeaf
    jobs: []
    message: 'Xid 119: the GSP firmware timed out'
    node: node-1
    observed: false
    reboots: 0
    relapses: 0
    repeat: hardware
    startedAt: '2026-12-26T12:16:34.762152Z'
    xids:
    - 119
  jobPods: []
  maintenance: []
  message: 'reset-required: Xid 119: the GSP firmware timed out; a reset by hand can''t be seen here,
    so it takes a repair Job, a reboot or a release; out of service until a person resets the GPU and
    then runs `gpuwarden release`, a repair Job resets it, or the node reboots'
  node: node-1
  phase: Evicted
  pods: []
  remedy: reset
  since: '2026-12-26T12:16:34.882421Z'
  strikes: 1
  terms: []
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70.gpu-0.fence-dcf0cf86
  uid: 39094050-da40-4fd5-b1ed-d94c87076423
  generation: 1
  creationTimestamp: '2026-12-26T12:16:34Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70
    uid: 8309f70b-0271-4f55-a68a-f45f32e2188e
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-0
  taint:
    key: gpuwarden.dev/quarantined
    value: ecc-uncorrectable
    effect: NoSchedule
    timeAdded: '2026-12-26T12:16:34Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9.gpu-3.fence-2824c080
  uid: 4cf6b463-8d8a-45ae-943d-46f68a0e35f0
  generation: 1
  creationTimestamp: '2026-12-26T12:16:39Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
    uid: 0d84fa69-31d8-4ffb-8b7e-606a01288e72
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-3
  taint:
    key: gpuwarden.dev/quarantined
    value: check-up
    effect: NoSchedule
    timeAdded: '2026-12-26T12:16:39Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-8a31ccce-de76-54af-8a4c-efea337205a7.gpu-2.evict-f983d4bb
  uid: 7f0ad214-3ae6-4700-bf1e-2782ab132f8a
  generation: 1
  creationTimestamp: '2026-12-26T12:16:35Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
    uid: 25535c38-ce32-4420-8ca3-ec4ba5107801
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-2
  taint:
    key: gpuwarden.dev/unhealthy
    value: manual-hold
    effect: NoExecute
    timeAdded: '2026-12-26T12:16:35Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-8a31ccce-de76-54af-8a4c-efea337205a7.gpu-2.fence-b406a404
  uid: 5dedbe62-99ea-4bc6-8e03-ea79c566de6e
  generation: 1
  creationTimestamp: '2026-12-26T12:16:35Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
    uid: 25535c38-ce32-4420-8ca3-ec4ba5107801
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-2
  taint:
    key: gpuwarden.dev/quarantined
    value: manual-hold
    effect: NoSchedule
    timeAdded: '2026-12-26T12:16:35Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47.gpu-4.evict-89876b23
  uid: 5bce17cf-fbda-4a04-ab27-eab99e790669
  generation: 1
  creationTimestamp: '2026-12-26T12:16:34Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
    uid: c3cecdbf-9818-41c8-ac36-743fb102f55f
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-4
  taint:
    key: gpuwarden.dev/unhealthy
    value: reset-required
    effect: NoExecute
    timeAdded: '2026-12-26T12:16:34Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47.gpu-4.fence-609d1ed5
  uid: 79400019-4ce0-4c6f-a5f2-969c7a858987
  generation: 1
  creationTimestamp: '2026-12-26T12:16:34Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
    uid: c3cecdbf-9818-41c8-ac36-743fb102f55f
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-4
  taint:
    key: gpuwarden.dev/quarantined
    value: reset-required
    effect: NoSchedule
    timeAdded: '2026-12-26T12:16:34Z'
---
kind: GPUEviction
metadata:
  creationTimestamp: '2026-12-26T12:16:34Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70-1798287395
  uid: 406ee3cd-b36b-4a3f-a6d3-33f2fd9d6573
spec:
  at: '2026-12-26T12:16:35Z'
  cause: ecc-uncorrectable
  node: node-1
  pods:
  - default/train-0
  quarantine: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70
  reason: 'ecc-uncorrectable: Xid 95: uncontained memory error'
  target:
    gpu: GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70
---
kind: GPUHistory
metadata:
  creationTimestamp: '2026-12-26T12:16:34Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: gpu-2d802dcd-8587-5a8b-88e5-efe0da143e70
  uid: fa435402-d6db-47ae-b321-32ac853a1ccd
spec:
  gpu: GPU-2d802dcd-8587-5a8b-88e5-efe0da143e70
  incidents:
  - bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
    evicts: true
    evidence: {}
    fault: ecc-uncorrectable
    faultId: ecc-uncorrectable-a714876c2e
    jobs:
    - default/train
    message: 'Xid 95: uncontained memory error'
    node: node-1
    observed: false
    reboots: 0
    relapses: 0
    repeat: hardware
    startedAt: '2026-12-26T12:16:34.567675Z'
    xids:
    - 48
    - 95
  model: NVIDIA H100 80GB HBM3
  serial: '1656086901360'
---
kind: GPUHistory
metadata:
  creationTimestamp: '2026-12-26T12:16:40Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: gpu-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
  uid: 0ac527bd-4443-4a5d-b1a4-b2c556729275
spec:
  gpu: GPU-5cbe7fe2-0fd1-5939-a7c2-10c681595aa9
  incidents:
  - bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
    evicts: false
    evidence: {}
    fault: diagnostic-failed
    faultId: gpuwarden-checkup-2d42a3ca9518
    jobs: []
    message: 'Job gpuwarden-checkup-2d42a3ca9518 failed: exit code 1, Error'
    node: node-1
    observed: false
    reboots: 0
    relapses: 0
    repeat: hardware
    startedAt: '2026-12-26T12:16:40.721284Z'
    xids: []
  model: NVIDIA H100 80GB HBM3
  serial: '1653018905257'
---
kind: GPUHistory
metadata:
  creationTimestamp: '2026-12-26T12:16:35Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  uid: fe7acf3e-ba39-4d3c-90ce-6f7e0af1869e
spec:
  gpu: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  incidents:
  - bootId: b147c3c7-7859-4f59-bd69-e7e55c951e06
    evicts: true
    evidence: {}
    fault: reset-required
    faultId: reset-required-d9f004aeaf
    jobs: []
    message: 'Xid 119: the GSP firmware timed out'
    node: node-1
    observed: false
    reboots: 0
    relapses: 0
    repeat: hardware
    startedAt: '2026-12-26T12:16:34.762152Z'
    xids:
    - 119
  model: NVIDIA H100 80GB HBM3
  serial: '1652841836359'
