"""`gpuwarden explain`"""

from gpuwarden.units import format_time
from gpuwarden_controller.cli import terminal
from gpuwarden_controller.cli.session import open_session
from gpuwarden_controller.cli.status import print_gpus
from gpuwarden_controller.cli.terminal import Terminal, relative
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.interface.answers import FaultInfo, GpuDetail, PodInfo
from gpuwarden_controller.queries.explain import NodeStory, PodStory, explain
from gpuwarden_controller.queries.foreign_taints import spelled

_RECENT = 15


async def show(subject: str, namespace: str | None, as_json: bool) -> int:
    async with open_session() as session:
        story = await explain(session.client, session.fleet, subject, namespace)
    if as_json:
        terminal.print_json(story)
    elif isinstance(story, NodeStory):
        _node(Terminal(), story)
    elif isinstance(story, PodStory):
        _pod(Terminal(), story)
    else:
        _gpu(Terminal(), story)
    return 0


def pod_row(pod: PodInfo) -> tuple[str, str]:
    fate = "goes at once" if pod.evict_at else "stays"
    if pod.evict_at and pod.evict_at > clock.now():
        fate = f"goes at {format_time(pod.evict_at)} ({relative(pod.evict_at)})"
    refused = f"; refused: {pod.refusal}" if pod.refusal else ""
    return f"{pod.namespace}/{pod.name}", fate + refused


def _node(out: Terminal, node: NodeStory) -> None:
    out.line(terminal.text(node.name, "bold"), f": {node.probe.message}")
    if node.probe.blind_spots:
        out.line(f"It can't read: {', '.join(node.probe.blind_spots)}")
    if node.needs:
        out.line(terminal.text(f"Needs {node.needs}", "bold red"))
    out.line()
    print_gpus(out, node.gpus)
    if not node.gpus:
        out.line("No GPU is published or reported on it.")


def _pod(out: Terminal, story: PodStory) -> None:
    for stay in story.stays:
        where = f" on {stay.gpu}" + (f" of {stay.node}" if stay.node else "")
        out.line(terminal.text(stay.pod, "bold"), f"{where}:")
        out.table([(terminal.text(stay.outcome, "bold"), stay.message)], indent=2)
    for gpu in story.gpus:
        out.line()
        _headline(out, gpu)
        out.section("Faults", map(_fault_row, gpu.faults))
    out.line()
    out.line(f"`gpuwarden explain {story.gpus[-1].id}` has the GPU's history.")


def _headline(out: Terminal, gpu: GpuDetail) -> None:
    where = "/".join(filter(None, [gpu.node, gpu.name]))
    since = f", since {format_time(gpu.since)} ({relative(gpu.since)})" if gpu.since else ""
    name = terminal.text(gpu.id, "bold")
    out.line(name, f" ({where}): " if where else ": ", terminal.state(gpu.state), since)
    out.table([(gpu.message,)], indent=2)


def _fault_row(fault: FaultInfo) -> tuple[str, str, str]:
    evidence = [f"Xid {xid}" for xid in fault.xids]
    evidence += [f"{name}={value}" for name, value in fault.evidence.items()]
    detail = f"{fault.message} ({', '.join(evidence)})" if evidence else fault.message
    return fault.kind, format_time(fault.since), detail.strip()


def _gpu(out: Terminal, gpu: GpuDetail) -> None:
    _headline(out, gpu)
    out.section("It returns to service when", (("-", step) for step in gpu.returns_when))
    out.section("Faults", map(_fault_row, gpu.faults))
    holds = ((h.id, f"{h.effect}, by {h.by or 'someone'}: {h.reason}") for h in gpu.holds)
    out.section("Holds", holds)
    out.section("Pods", map(pod_row, gpu.pods))
    taints = (
        (t.device, f"rule {t.rule}" if t.rule else "driver", spelled(t)) for t in gpu.outside_taints
    )
    out.section("Taints that are not gpuwarden's", taints)
    facts = {
        "model": gpu.model,
        "serial": gpu.serial,
        "PCI address": gpu.pci,
        "driver": gpu.driver_version,
        "devices": ", ".join(map(str, gpu.devices)),
        "Xids": ", ".join(map(str, gpu.xids)),
        "strikes": str(gpu.strikes or ""),
        "repair": f"attempt {gpu.repair.attempt}: {gpu.repair.message}" if gpu.repair else "",
        "probe": gpu.probe.message,
        "can't read": ", ".join(gpu.probe.blind_spots),
    }
    out.section("Hardware", (row for row in facts.items() if row[1]))
    evictions = ((format_time(e.at), f"{', '.join(e.pods)}: {e.reason}") for e in gpu.evictions)
    out.section("Evictions", evictions)
    recent = gpu.history[-_RECENT:]
    title = "History" if recent == gpu.history else f"History (the last {_RECENT}; -o json has all)"
    out.section(title, ((format_time(e.at), e.reason, e.message) for e in recent))
