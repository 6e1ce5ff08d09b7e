"""Ways to look at the sandbox that the controller's tests share."""

from datetime import datetime

from gpuwarden import names
from gpuwarden.kube import kinds

OPEN = {"budget": {"quarantined": 100, "evictions": 100}}
BOTH = ("NoExecute", "NoSchedule")


async def until_taints(sandbox, expected):
    """`expected` maps each tainted device to its effects, and must be all that there is."""

    async def difference():
        found = {}
        for rule in await sandbox.rules():
            device = rule["spec"]["deviceSelector"]["device"]
            found[device] = tuple(sorted([*found.get(device, ()), rule["spec"]["taint"]["effect"]]))
        return found != expected and f"rules: {found}"

    await sandbox.until_no(difference, f"other rules than {expected}")


async def until_status(sandbox, uuid, check):
    """`check` is a phase, or a function of the status."""

    async def matching():
        found = await sandbox.quarantine(uuid)
        status = found.status if found else None
        passed = status and (check(status) if callable(check) else status.phase == check)
        return status if passed else None

    return await sandbox.until(matching, f"{uuid} to reach {check}")


async def until_sights(sandbox, node, expected):
    """What the probe says of each GPU, in the order of their minors."""

    async def difference():
        report = await sandbox.report(node)
        gpus = sorted(report.status.gpus if report and report.status else (), key=lambda g: g.minor)
        return [gpu.sight for gpu in gpus] != expected and f"GPUs: {gpus}"

    await sandbox.until_no(difference, f"other sights than {expected}")


async def keep_reporting(sandbox, node, faults, check, what):
    """Play a probe's heartbeats until `check` passes."""

    async def beat():
        await node.report(faults)
        return await check()

    return await sandbox.until(beat, what)


async def warning(sandbox, pod):
    """The deadline on the pod, if it has one."""
    found = await sandbox.client.get(kinds.POD, pod, "default")
    text = found["metadata"].get("annotations", {}).get(names.EVICT_AT_ANNOTATION)
    return text and datetime.fromisoformat(text)


async def until_warned(sandbox, pod):
    """The deadline that stands: a warning that was slow to arrive is followed by a later one."""

    async def settled():
        found = await sandbox.client.list_all(kinds.QUARANTINE)
        pods = [p for q in found for p in q.get("status", {}).get("pods", ()) if p["name"] == pod]
        final = [datetime.fromisoformat(p["evictAt"]) for p in pods if "warnedBy" in p]
        return final and await warning(sandbox, pod) == final[0] and final[0]

    return await sandbox.until(settled, f"{pod} to be warned")


async def until_evicted(sandbox, pod):
    return await sandbox.until(lambda: sandbox.deleted_at(pod), f"{pod} to be evicted")


async def leader_among(sandbox, controllers):
    identity = await sandbox.lease_holder()
    return next((c for c in controllers if identity and identity in c.log()), None)


async def node_conditions(sandbox, node):
    found = await sandbox.client.get(kinds.NODE, node.name)
    return {c["type"] for c in found["status"]["conditions"] if c["status"] == "True"}
