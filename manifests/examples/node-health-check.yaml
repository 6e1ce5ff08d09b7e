# Has Medik8s' Node Health Check reboot a node that gpuwarden says needs it. Use this instead of
# repair.reboot, not with it. Self Node Remediation drains nothing first, so the jobs on the node's
# other GPUs die: `duration` is all the time that they get.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: gpu-needs-reboot
spec:
  selector:
    matchLabels:
      nvidia.com/gpu.present: "true"
  unhealthyConditions:
    - {type: GPUNeedsReboot, status: "True", duration: 30m}
  # Nothing is rebooted while more nodes than this allows have the condition. The count of healthy
  # nodes is rounded up, so lower it if you have fewer than ten.
  minHealthy: 90%
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    # Where Self Node Remediation is installed.
    namespace: openshift-workload-availability
