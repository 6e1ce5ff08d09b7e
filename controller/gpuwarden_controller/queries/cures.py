"""Advice that `explain`, the page and `doctor` must all give alike."""

RESTART_DRIVER = "delete the kubelet-plugin pod of NVIDIA's DRA driver on that node"
DRIVER_TAINT = (
    f"mend any broken GPU on the node first; then {RESTART_DRIVER}, as only a restart lifts "
    "the driver's taints"
)
WITHDRAWN = f"if nvidia-smi lists it, {RESTART_DRIVER}, which then publishes its GPUs again"
NO_DRIVER = (
    "run NVIDIA's DRA driver on that node, or read its pod's log; "
    "the device plugin's GPUs can't be tainted"
)
VFIO = f"unless it is meant for VMs, bind it to nvidia again, and {RESTART_DRIVER}"
