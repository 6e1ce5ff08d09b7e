"""The Jobs that reset and verify a GPU. Values reach them only as environment variables."""

import copy
import math
from typing import NamedTuple

from gpuwarden import names
from gpuwarden.resources.base import Json
from gpuwarden_controller.cluster import dra_driver
from gpuwarden_controller.cluster.facts import Quarantine, View
from gpuwarden_controller.planning.writes import CreateJob, JobKind
from gpuwarden_controller.reconcile.bodies import owned_by

_KEEP_FINISHED_SECONDS = 86400
_CLAIM = "gpuwarden-gpu"
# Persistence mode holds the GPU open, which blocks a reset. A sick GPU may not give its mode.
# The shell waits in `wait`, or it would not act on SIGTERM until a hung reset had returned.
_RESET_SCRIPT = """\
smi() { chroot /driver-root nvidia-smi --id="$GPU_UUID" "$@"; }
mode=`smi --query-gpu=persistence_mode --format=csv,noheader`
case $? in 126|127) exit 127;; esac
if [ "$mode" != Disabled ]; then
  trap 'smi --persistence-mode=1 >/dev/null || echo persistence mode is left off' EXIT
  trap 'exit 143' TERM
  smi --persistence-mode=0 >/dev/null
fi
smi --gpu-reset &
wait $!
"""


class RepairSite(NamedTuple):
    """Where repair Jobs run, and what the default reset needs."""

    namespace: str
    image: str
    driver_root: str


def job(write: CreateJob, view: View, quarantine: Quarantine, site: RepairSite) -> Json:
    policy, status = view.policy.repair, quarantine.status
    given = policy.reset if write.kind is JobKind.RESET else policy.verify
    template = copy.deepcopy(given or _default_reset(site))
    labels = {names.QUARANTINE_LABEL: quarantine.name, names.REPAIR_STEP_LABEL: write.kind.value}
    meta = template["metadata"] = template.get("metadata") or {}
    meta["labels"] = (meta.get("labels") or {}) | labels
    pod = template["spec"]
    pod["restartPolicy"] = "Never"
    pod.setdefault("automountServiceAccountToken", False)
    pod.setdefault("tolerations", [{"operator": "Exists"}])
    values = {
        "GPU_UUID": str(quarantine.spec.target.gpu),
        "GPU_PCI_ADDRESS": status.hardware.pci,
        "GPU_FAULT": status.cause,
        "NODE_NAME": status.node,
    }
    for container in [*pod["containers"], *(pod.get("initContainers") or ())]:
        own = [entry for entry in container.get("env") or () if entry.get("name") not in values]
        container["env"] = [{"name": name, "value": value} for name, value in values.items()] + own
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    if write.kind is JobKind.RESET:
        pod["nodeName"] = status.node
    else:
        # The scheduler allocates the claim, and that decides the node.
        pod.pop("nodeName", None)
        claim = {"name": _CLAIM, "resourceClaimTemplateName": _template_name(view, quarantine)}
        pod["resourceClaims"] = [*(pod.get("resourceClaims") or ()), claim]
        for container in pod["containers"]:
            resources = container["resources"] = container.get("resources") or {}
            resources["claims"] = [*(resources.get("claims") or ()), {"name": _CLAIM}]
    metadata: Json = owned_by(quarantine, write.name) | {"namespace": site.namespace}
    metadata["labels"] |= labels
    metadata["annotations"] = {names.REPAIR_NODE_ANNOTATION: status.node}
    spec = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": math.ceil(policy.timeout.total_seconds()),
        "ttlSecondsAfterFinished": _KEEP_FINISHED_SECONDS,
        "template": template,
    }
    return {"metadata": metadata, "spec": spec}


def claim_template(view: View, quarantine: Quarantine, site: RepairSite, version: str) -> Json:
    """A claim on this one GPU, that passes its fence."""
    passes = {"key": view.policy.fence_key, "operator": "Exists", "effect": "NoSchedule"}
    wanted = dra_driver.request_for(str(quarantine.spec.target.gpu)) | {"tolerations": [passes]}
    request = {"name": "gpu"} | (wanted if version == "v1beta1" else {"exactly": wanted})
    metadata = owned_by(quarantine, _template_name(view, quarantine))
    return {
        "metadata": metadata | {"namespace": site.namespace},
        "spec": {"spec": {"devices": {"requests": [request]}}},
    }


def _template_name(view: View, quarantine: Quarantine) -> str:
    return f"gpuwarden-verify-{names.digest(quarantine.uid, view.policy.fence_key, length=12)}"


def _default_reset(site: RepairSite) -> Json:
    container = {
        "name": "reset",
        "image": site.image,
        "command": ["sh", "-c", _RESET_SCRIPT],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "securityContext": {"privileged": True, "runAsUser": 0},
        "volumeMounts": [
            {"name": "driver", "mountPath": "/driver-root", "mountPropagation": "HostToContainer"}
        ],
    }
    volume = {"name": "driver", "hostPath": {"path": site.driver_root, "type": "Directory"}}
    return {"spec": {"containers": [container], "volumes": [volume]}}
