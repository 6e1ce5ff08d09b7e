# What version 0.1.0 stored for two faults and a hold, while two pods had nine years of grace.
# Never edit this: add a file for each release.
kind: ResourceSlice
metadata:
  name: node-1-gpu.nvidia.com-0
  uid: 69a2e6ec-3429-4ddd-9741-a7fa63780ec5
  generation: 1
  creationTimestamp: '2026-12-25T17:29:36Z'
spec:
  driver: gpu.nvidia.com
  pool:
    name: node-1
    generation: 1798219776643495
    resourceSliceCount: 1
  nodeName: node-1
  devices:
  - name: gpu-0
    attributes:
      productName:
        string: NVIDIA H100 80GB HBM3
      resource.kubernetes.io/pciBusID:
        string: 0000:5d:00.0
      type:
        string: gpu
      uuid:
        string: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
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
        string: GPU-609a55b3-20a7-58be-9d8f-e7098f3ab5ca
---
kind: Pod
metadata:
  name: copied
  namespace: default
  uid: 5a097873-3d62-4b53-825a-04bc04cae352
  generation: 1
  creationTimestamp: '2026-12-25T17:29:40Z'
  annotations:
    gpuwarden.dev/evict-at: '2035-12-23T17:29:41Z'
    gpuwarden.dev/reason: 'ecc-uncorrectable: Xid 95: uncontained memory error'
    gpuwarden.dev/warned-by: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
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
    resourceClaimTemplateName: copied
status:
  phase: Running
  conditions:
  - type: ContainersReady
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-25T17:29:40Z'
  - type: Ready
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-25T17:29:40Z'
  startTime: '2026-12-25T17:29:40Z'
  containerStatuses:
  - name: main
    state:
      running:
        startedAt: '2026-12-25T17:29:40Z'
    lastState: {}
    ready: true
    restartCount: 0
    image: example.com/workload
    imageID: ''
  qosClass: BestEffort
  resourceClaimStatuses:
  - name: gpu
    resourceClaimName: copied-gpu-dvtzf
---
kind: Pod
metadata:
  name: uncopied
  namespace: default
  uid: 89467800-7eb8-4899-a0a1-b187102a23a2
  generation: 1
  creationTimestamp: '2026-12-25T17:29:40Z'
  annotations:
    gpuwarden.dev/evict-at: '2035-12-23T17:29:41Z'
    gpuwarden.dev/reason: 'reset-required: Xid 119: the GSP firmware timed out'
    gpuwarden.dev/warned-by: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1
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
    resourceClaimTemplateName: uncopied
status:
  phase: Running
  conditions:
  - type: ContainersReady
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-25T17:29:40Z'
  - type: Ready
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-25T17:29:40Z'
  - type: PodScheduled
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2026-12-25T17:29:40Z'
  startTime: '2026-12-25T17:29:40Z'
  containerStatuses:
  - name: main
    state:
      running:
        startedAt: '2026-12-25T17:29:40Z'
    lastState: {}
    ready: true
    restartCount: 0
    image: example.com/workload
    imageID: ''
  qosClass: BestEffort
  resourceClaimStatuses:
  - name: gpu
    resourceClaimName: uncopied-gpu-6qwk5
---
kind: ResourceClaim
metadata:
  name: copied-gpu-dvtzf
  generateName: copied-gpu-
  namespace: default
  uid: 2e815c3a-9e8d-4515-a397-634314379632
  creationTimestamp: '2026-12-25T17:29:40Z'
  annotations:
    resource.kubernetes.io/pod-claim-name: gpu
  ownerReferences:
  - apiVersion: v1
    kind: Pod
    name: copied
    uid: 5a097873-3d62-4b53-825a-04bc04cae352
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
              && device.attributes['gpu.nvidia.com'].uuid == 'GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47'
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
        tolerations:
        - key: gpuwarden.dev/unhealthy
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 283824000
    nodeSelector:
      nodeSelectorTerms:
      - matchFields:
        - key: metadata.name
          operator: In
          values:
          - node-1
  reservedFor:
  - resource: pods
    name: copied
    uid: 5a097873-3d62-4b53-825a-04bc04cae352
---
kind: ResourceClaim
metadata:
  name: uncopied-gpu-6qwk5
  generateName: uncopied-gpu-
  namespace: default
  uid: 23d031f2-77f9-4154-9f11-3b981dd7afdc
  creationTimestamp: '2026-12-25T17:29:40Z'
  annotations:
    resource.kubernetes.io/pod-claim-name: gpu
  ownerReferences:
  - apiVersion: v1
    kind: Pod
    name: uncopied
    uid: 89467800-7eb8-4899-a0a1-b187102a23a2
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
    name: uncopied
    uid: 89467800-7eb8-4899-a0a1-b187102a23a2
---
kind: GPUReport
apiVersion: gpuwarden.dev/v1alpha1
metadata:
  creationTimestamp: '2026-12-25T17:29:40Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: node-1
  uid: 3154743f-c534-4d5a-9d07-c117220982a7
status:
  blindSpots: []
  bootId: a8e29006-6057-4b8a-820a-53d5023387db
  driverVersion: 580.95.05
  gpus:
  - baselines:
      eccUncorrectable: 0
      links: 262143
      pcieWidth: 16
      sign.asks_reset: 1
    blindSpots: []
    faults:
    - evidence:
        recoveryAction: 1
      id: reset-required-56b5acb268
      kind: reset-required
      message: 'Xid 119: the GSP firmware timed out'
      since: '2026-12-25T17:29:40Z'
      xids:
      - 119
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
    serial: '1651169954250'
    sight: reading
    uuid: GPU-609a55b3-20a7-58be-9d8f-e7098f3ab5ca
  - baselines:
      eccUncorrectable: 1
      links: 262143
      pcieWidth: 16
    blindSpots: []
    faults:
    - evidence:
        eccUncorrectable: 1
      id: ecc-uncorrectable-9bb9cdec63
      kind: ecc-uncorrectable
      message: 'Xid 95: uncontained memory error'
      since: '2026-12-25T17:29:40Z'
      xids:
      - 48
      - 95
    index: 3
    minor: 0
    model: NVIDIA H100 80GB HBM3
    pci: 0000:5d:00.0
    resetsAlone: true
    serial: '1652841836359'
    sight: reading
    uuid: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  heartbeat: '2026-12-25T17:29:47.604539Z'
  heartbeatSeconds: 10
  kernelLogCursor: 482:7bc67f6b:3.842815:119
  lastFault: '2026-12-25T17:29:47Z'
  summary: '4 GPUs: 2 healthy, 2 faulty (ecc-uncorrectable, reset-required)'
---
kind: GPUQuarantine
apiVersion: gpuwarden.dev/v1alpha1
metadata:
  creationTimestamp: '2026-12-25T17:29:42Z'
  generation: 1
  name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  uid: 8ff6664b-6f9f-4739-9a66-08e38ccd16fe
spec:
  holds:
  - by: admin
    createdAt: '2026-12-25T17:29:42.712195Z'
    effect: NoExecute
    force: false
    id: 43d5caaee57b
    reason: firmware update
  target:
    gpu: GPU-8a31ccce-de76-54af-8a4c-efea337205a7
status:
  acknowledged: []
  cause: manual-hold
  conditions:
  - lastTransitionTime: '2026-12-25T17:29:42Z'
    message: fenced, and no pod is on it
    reason: NoPods
    status: 'True'
    type: Drained
  countdown:
    key: gpuwarden.dev/unhealthy
    reason: 'manual-hold: firmware update'
    spent: false
    startedAt: '2026-12-25T17:29:42Z'
    value: manual-hold
  devices:
  - device: gpu-2
    driver: gpu.nvidia.com
    pool: node-1
  episodes: []
  faults: []
  fence:
    budget: evict-class
    since: '2026-12-25T17:29:42.721624Z'
    value: manual-hold
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: 0000:2a:00.0
    serial: '1651650220455'
  history:
  - at: '2026-12-25T17:29:42.721624Z'
    by: admin
    message: 'admin placed a hold (NoExecute): firmware update'
    pods: []
    reason: HoldPlaced
  - at: '2026-12-25T17:29:42.721624Z'
    message: 'manual-hold: firmware update; out of service until its holds are lifted'
    pods: []
    reason: Evicted
  holds:
  - 43d5caaee57b
  message: 'manual-hold: firmware update; out of service until its holds are lifted'
  node: node-1
  phase: Evicted
  pods: []
  since: '2026-12-25T17:29:42.721624Z'
  strikes: 0
---
kind: GPUQuarantine
apiVersion: gpuwarden.dev/v1alpha1
metadata:
  creationTimestamp: '2026-12-25T17:29:40Z'
  generation: 1
  name: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1
  uid: 0d830618-45f4-45f8-9184-ed9c97631c56
spec:
  holds: []
  target:
    gpu: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1
status:
  acknowledged: []
  cause: reset-required
  conditions:
  - lastTransitionTime: '2026-12-25T17:29:40Z'
    message: work is still on this GPU; see status.pods
    reason: PodsRemain
    status: 'False'
    type: Drained
  countdown:
    key: gpuwarden.dev/unhealthy
    reason: 'reset-required: Xid 119: the GSP firmware timed out'
    spent: true
    startedAt: '2026-12-25T17:29:41Z'
    value: reset-required
  devices:
  - device: gpu-1
    driver: gpu.nvidia.com
    pool: node-1
  episodes:
  - startedAt: '2026-12-25T17:29:40.522512Z'
    strike: true
  faults:
  - evidence:
      recoveryAction: 1
    id: reset-required-56b5acb268
    kind: reset-required
    message: 'Xid 119: the GSP firmware timed out'
    seenAt: '2026-12-25T17:29:40.522512Z'
    since: '2026-12-25T17:29:40Z'
    xids:
    - 119
  fence:
    budget: evict-class
    since: '2026-12-25T17:29:40.522512Z'
    value: reset-required
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: '0000:18:00.0'
    serial: '1650701390833'
  history:
  - at: '2026-12-25T17:29:40.522512Z'
    fault:
      evidence: {}
      id: reset-required-56b5acb268
      kind: reset-required
      message: 'Xid 119: the GSP firmware timed out'
      since: '2026-12-25T17:29:40Z'
      xids:
      - 119
    message: 'reset-required: Xid 119: the GSP firmware timed out'
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T17:29:40.522512Z'
    message: '1 pod to go by 2035-12-23T17:29:41Z; reset-required: Xid 119: the GSP
      firmware timed out'
    pods:
    - default/uncopied
    reason: Evicting
  holds: []
  message: '1 pod to go by 2035-12-23T17:29:41Z; reset-required: Xid 119: the GSP
    firmware timed out'
  node: node-1
  phase: Evicting
  pods:
  - advice: []
    claim: uncopied-gpu-6qwk5
    disruptionBudgets: []
    evictAt: '2035-12-23T17:29:41Z'
    name: uncopied
    namespace: default
    uid: 89467800-7eb8-4899-a0a1-b187102a23a2
  remedy: reset
  since: '2026-12-25T17:29:40.522512Z'
  strikes: 1
---
kind: GPUQuarantine
apiVersion: gpuwarden.dev/v1alpha1
metadata:
  creationTimestamp: '2026-12-25T17:29:40Z'
  generation: 1
  name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  uid: 804367c3-a3fa-47f1-bbaa-82248e88dd56
spec:
  holds: []
  target:
    gpu: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
status:
  acknowledged: []
  cause: ecc-uncorrectable
  conditions:
  - lastTransitionTime: '2026-12-25T17:29:40Z'
    message: work is still on this GPU; see status.pods
    reason: PodsRemain
    status: 'False'
    type: Drained
  countdown:
    key: gpuwarden.dev/unhealthy
    reason: 'ecc-uncorrectable: Xid 95: uncontained memory error'
    spent: true
    startedAt: '2026-12-25T17:29:41Z'
    value: ecc-uncorrectable
  devices:
  - device: gpu-0
    driver: gpu.nvidia.com
    pool: node-1
  episodes:
  - startedAt: '2026-12-25T17:29:40.506433Z'
    strike: true
  faults:
  - evidence:
      eccUncorrectable: 1
    id: ecc-uncorrectable-9bb9cdec63
    kind: ecc-uncorrectable
    message: 'Xid 95: uncontained memory error'
    seenAt: '2026-12-25T17:29:40.506433Z'
    since: '2026-12-25T17:29:40Z'
    xids:
    - 48
    - 95
  fence:
    budget: evict-class
    since: '2026-12-25T17:29:40.506433Z'
    value: ecc-uncorrectable
  hardware:
    model: NVIDIA H100 80GB HBM3
    pci: 0000:5d:00.0
    serial: '1652841836359'
  history:
  - at: '2026-12-25T17:29:40.506433Z'
    fault:
      evidence: {}
      id: ecc-uncorrectable-9bb9cdec63
      kind: ecc-uncorrectable
      message: 'Xid 95: uncontained memory error'
      since: '2026-12-25T17:29:40Z'
      xids:
      - 48
      - 95
    message: 'ecc-uncorrectable: Xid 95: uncontained memory error'
    pods: []
    reason: FaultRaised
  - at: '2026-12-25T17:29:40.506433Z'
    message: '1 pod to go by 2035-12-23T17:29:41Z; ecc-uncorrectable: Xid 95: uncontained
      memory error'
    pods:
    - default/copied
    reason: Evicting
  holds: []
  message: '1 pod to go by 2035-12-23T17:29:41Z; ecc-uncorrectable: Xid 95: uncontained
    memory error'
  node: node-1
  phase: Evicting
  pods:
  - advice: []
    claim: copied-gpu-dvtzf
    disruptionBudgets: []
    evictAt: '2035-12-23T17:29:41Z'
    name: copied
    namespace: default
    uid: 5a097873-3d62-4b53-825a-04bc04cae352
  remedy: reset
  since: '2026-12-25T17:29:40.506433Z'
  strikes: 1
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-8a31ccce-de76-54af-8a4c-efea337205a7.gpu-2.evict-f983d4bb
  uid: 4214a827-72c8-4e72-af7a-dd046f345b8c
  generation: 1
  creationTimestamp: '2026-12-25T17:29:42Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
    uid: 8ff6664b-6f9f-4739-9a66-08e38ccd16fe
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-2
  taint:
    key: gpuwarden.dev/unhealthy
    value: manual-hold
    effect: NoExecute
    timeAdded: '2026-12-25T17:29:42Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-8a31ccce-de76-54af-8a4c-efea337205a7.gpu-2.fence-b406a404
  uid: 40f8cb06-abf3-4340-9115-37d094a3f23c
  generation: 1
  creationTimestamp: '2026-12-25T17:29:42Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-8a31ccce-de76-54af-8a4c-efea337205a7
    uid: 8ff6664b-6f9f-4739-9a66-08e38ccd16fe
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-2
  taint:
    key: gpuwarden.dev/quarantined
    value: manual-hold
    effect: NoSchedule
    timeAdded: '2026-12-25T17:29:42Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1.gpu-1.fence-3c7c50e9
  uid: ded1fde6-8223-4a85-94e2-d181705c9ccd
  generation: 1
  creationTimestamp: '2026-12-25T17:29:40Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1
    uid: 0d830618-45f4-45f8-9184-ed9c97631c56
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-1
  taint:
    key: gpuwarden.dev/quarantined
    value: reset-required
    effect: NoSchedule
    timeAdded: '2026-12-25T17:29:40Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47.gpu-0.evict-134d4e6d
  uid: 67694fd8-4b3d-4dd4-8620-bbf0596410d3
  generation: 1
  creationTimestamp: '2026-12-25T17:29:40Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
    uid: 804367c3-a3fa-47f1-bbaa-82248e88dd56
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-0
  taint:
    key: gpuwarden.dev/unhealthy
    value: ecc-uncorrectable
    effect: NoExecute
    timeAdded: '2026-12-25T17:29:41Z'
---
kind: DeviceTaintRule
metadata:
  name: gpuwarden.gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47.gpu-0.fence-dcf0cf86
  uid: 8ca9bef3-62b1-4f11-9a0a-fd4c768b23b3
  generation: 1
  creationTimestamp: '2026-12-25T17:29:40Z'
  labels:
    app.kubernetes.io/managed-by: gpuwarden
    gpuwarden.dev/quarantine: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  ownerReferences:
  - apiVersion: gpuwarden.dev/v1alpha1
    kind: GPUQuarantine
    name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
    uid: 804367c3-a3fa-47f1-bbaa-82248e88dd56
spec:
  deviceSelector:
    driver: gpu.nvidia.com
    pool: node-1
    device: gpu-0
  taint:
    key: gpuwarden.dev/quarantined
    value: ecc-uncorrectable
    effect: NoSchedule
    timeAdded: '2026-12-25T17:29:40Z'
---
kind: GPUEviction
apiVersion: gpuwarden.dev/v1alpha1
metadata:
  creationTimestamp: '2026-12-25T17:29:40Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1-1798219781
  uid: e4574d5e-96e8-4229-a11e-2d10e0ef86b2
spec:
  at: '2026-12-25T17:29:41Z'
  cause: reset-required
  node: node-1
  pods:
  - default/uncopied
  quarantine: gpu-8f1c2e96-da64-55cf-8e13-efae95277bf1
  reason: 'reset-required: Xid 119: the GSP firmware timed out'
  target:
    gpu: GPU-8f1c2e96-da64-55cf-8e13-efae95277bf1
---
kind: GPUEviction
apiVersion: gpuwarden.dev/v1alpha1
metadata:
  creationTimestamp: '2026-12-25T17:29:40Z'
  generation: 1
  labels:
    app.kubernetes.io/managed-by: gpuwarden
  name: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47-1798219781
  uid: a6ed2381-9f04-4dee-ab65-f6b708e8f325
spec:
  at: '2026-12-25T17:29:41Z'
  cause: ecc-uncorrectable
  node: node-1
  pods:
  - default/copied
  quarantine: gpu-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
  reason: 'ecc-uncorrectable: Xid 95: uncontained memory error'
  target:
    gpu: GPU-cf5e47b3-ca8e-51b5-8fef-4194761e3f47
