"""Plans one physical device: state, policy and the time go in; ordered writes come out."""

from datetime import datetime, timedelta

from gpuwarden.kube import kinds
from gpuwarden.resources.eviction import EvictionSpec
from gpuwarden.resources.quarantine import (
    Hardware,
    Hold,
    Phase,
    QuarantineSpec,
    QuarantineStatus,
    RepairStep,
)
from gpuwarden.resources.report import GpuRequest
from gpuwarden_controller.cluster.budgets import Budgets
from gpuwarden_controller.cluster.facts import View
from gpuwarden_controller.planning import writes
from gpuwarden_controller.planning.causes.demands import (
    collect_demands,
    take_faults,
    take_holds,
    take_release,
)
from gpuwarden_controller.planning.causes.maintenance import take_maintenance
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.admission import (
    admit_countdown,
    admit_fence,
    unused_evictions,
)
from gpuwarden_controller.planning.fencing.recovery import (
    await_recovery,
    count_episodes,
    open_episode,
    retire,
)
from gpuwarden_controller.planning.fencing.repeats import limit_repeats
from gpuwarden_controller.planning.fencing.rules import rule_writes
from gpuwarden_controller.planning.moves.countdown import plan_countdown
from gpuwarden_controller.planning.moves.drain import drain
from gpuwarden_controller.planning.moves.job_pods import note_job_pods
from gpuwarden_controller.planning.records.incidents import note_incident
from gpuwarden_controller.planning.records.phases import conclude
from gpuwarden_controller.planning.remedies.checkups import advance_checkup, fence_for_checkup
from gpuwarden_controller.planning.remedies.machine import has_unfinished_job
from gpuwarden_controller.planning.remedies.repair import advance_repair
from gpuwarden_controller.planning.writes import Plan, Write

# A fleet that is checked every month would otherwise keep thousands of records.
_CHECKUP_RETENTION = timedelta(minutes=30)


def plan(view: View, budgets: Budgets, now: datetime) -> Plan:
    """Reads `budgets`, and changes nothing."""
    if view.quarantine and view.quarantine.deleting:
        return Plan(view.quarantine.status)
    if first := plan_first_fence(view, budgets, now):
        return first
    draft = Draft(view, budgets, now)
    if view.report:
        draft.plan_again_at(view.report.stale_at)
    _take_identity(draft)
    # A release forgets the repair, which is then the only sign that a reset may be running.
    if not (kinds.JOB in view.behind and draft.status.repair):
        take_release(draft)
    take_faults(draft)
    holds = take_holds(draft)
    take_maintenance(draft)
    advance_checkup(draft)
    demands = collect_demands(draft, holds)

    if view.identity.retired:
        retire(draft)
    admit_fence(draft, demands)
    count_episodes(draft)
    admit_countdown(draft, demands)
    plan_countdown(draft)
    advance_repair(draft)
    await_recovery(draft)
    demands = demands or fence_for_checkup(draft)
    unproven = open_episode(draft) or draft.status.needs_person or has_unfinished_job(draft)
    if not (demands or draft.status.held or unproven):
        draft.status.fence = None

    wanted = bool(demands or (draft.status.maintenance and not view.identity.retired))
    due = drain(draft, in_trouble=wanted or draft.status.fence is not None)
    note_job_pods(draft)
    note_incident(draft, demands, holds)
    limit_repeats(draft)
    conclude(draft, demands)
    rules = rule_writes(draft, due)
    status = draft.finished_status() if view.quarantine or wanted else QuarantineStatus()
    ordered = [
        *rules.lifted,
        *_save(draft, status, wanted),
        *rules.fences,
        *_record_eviction(draft),
        *rules.evictions,
        *draft.pod_writes,
        *_ask_probe(draft),
        *draft.job_writes,
        *_prune(draft, holds),
    ]
    return Plan(status, tuple(ordered), draft.wake_at, draft.needs_disruption_budgets)


def plan_first_fence(view: View, budgets: Budgets, now: datetime) -> Plan | None:
    """For a GPU with no quarantine: only the fence, after one write for its seat and its owner.

    It looks at no pod, and the next plan does the rest. None unless the GPU is to be fenced now.
    """
    if view.quarantine or view.rules or view.maintenance or view.target is None:
        return None
    draft = Draft(view, budgets, now)
    _take_identity(draft)
    take_faults(draft)
    admit_fence(draft, collect_demands(draft, []))
    if draft.status.fence is None or draft.status.blocked:
        return None
    count_episodes(draft)
    status = draft.finished_status()
    create = writes.CreateQuarantine(QuarantineSpec(target=view.target), status)
    return Plan(status, (create, *draft.events, *rule_writes(draft, {}).fences))


def _take_identity(draft: Draft) -> None:
    identity, gpu = draft.view.identity, draft.view.gpu
    draft.status.node, draft.status.devices = identity.node, identity.devices
    draft.status.blocked = None
    if gpu:
        draft.status.hardware = Hardware(pci=gpu.pci, model=gpu.model, serial=gpu.serial)


def _save(draft: Draft, status: QuarantineStatus, wanted: bool) -> list[Write]:
    """The status is stored before any rule is made: it holds the budget seat and the deadline."""
    view = draft.view
    if view.quarantine:
        return [writes.SaveStatus(status), *draft.events] if status != draft.before else []
    if not wanted or view.target is None:
        return []
    create = writes.CreateQuarantine(QuarantineSpec(target=view.target))
    return [create, writes.SaveStatus(status), *draft.events]


def _record_eviction(draft: Draft) -> list[Write]:
    view, status, countdown = draft.view, draft.status, draft.status.countdown
    pods = tuple(f"{pod.namespace}/{pod.name}" for pod in status.pods if pod.evict_at)
    if not (countdown and (countdown.spent or (countdown.maintenance and pods)) and view.target):
        return []
    name = f"{view.key}-{countdown.started_at.timestamp():.0f}{'' if countdown.spent else '-m'}"
    if name in view.evictions or draft.now >= countdown.started_at + view.retention:
        return []
    spec = EvictionSpec(
        quarantine=view.key,
        target=view.target,
        at=countdown.started_at,
        node=status.node,
        cause=countdown.cause,
        reason=countdown.reason,
        pods=pods,
        alert=countdown.alert,
        maintenance=countdown.maintenance,
    )
    unused = unused_evictions(draft) if countdown.spent else []
    return [*map(writes.DeleteEviction, unused), writes.RecordEviction(name, spec)]


def _ask_probe(draft: Draft) -> list[Write]:
    view, repair = draft.view, draft.status.repair
    if not (view.report and view.target and view.target.gpu):
        return []
    step = repair.step if repair else None
    listed = [fault.id for fault in view.gpu.faults] if view.gpu else []
    request = GpuRequest(
        acknowledged=tuple(id_ for id_ in listed if id_ in draft.status.acknowledged),
        repaired=repair.faults if repair and step is RepairStep.READING else (),
        detach=repair.id
        if repair and step in (RepairStep.DETACHING, RepairStep.RESETTING)
        else view.passthrough,
    )
    wanted = None if request == GpuRequest() else request
    if wanted == view.report.requests.get(view.target.gpu):
        return []
    return [writes.AskProbe(view.identity.node, view.target.gpu, wanted)]


def _prune(draft: Draft, holds: list[Hold]) -> list[Write]:
    """Drop ended holds, and the whole record once it is old and says nothing that still counts."""
    quarantine, status = draft.view.quarantine, draft.status
    if quarantine is None:
        return []
    if len(holds) < len(quarantine.spec.holds):
        spec = quarantine.spec
        kept = QuarantineSpec(
            target=spec.target, holds=tuple(holds), release=spec.release, checkup=spec.checkup
        )
        return [writes.SaveHolds(kept)]
    gpu = draft.view.gpu if status.phase is Phase.RELEASED else None
    unheard = gpu is not None and any(fault.id in status.acknowledged for fault in gpu.faults)
    closed = status.phase in (Phase.RELEASED, Phase.RETIRED) and not status.maintenance
    if closed and not (holds or status.faults or status.episodes or status.needs_person or unheard):
        last_change = status.history[-1].at if status.history else status.since
        retention, checkup = draft.view.retention, status.checkup
        if checkup and not status.incidents and all(e.at >= checkup.at for e in status.history):
            retention = min(retention, _CHECKUP_RETENTION)
        prune_at = (last_change or draft.now) + retention
        if draft.now >= prune_at:
            return [writes.DeleteQuarantine()]
        draft.plan_again_at(prune_at)
    return []
