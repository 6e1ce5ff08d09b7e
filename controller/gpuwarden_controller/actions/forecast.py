"""Asks the planner what a change would lead to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from gpuwarden.kube.client import Client
from gpuwarden.resources.quarantine import PodStatus, QuarantineSpec, QuarantineStatus
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.budgets import Budgets, seats_of
from gpuwarden_controller.cluster.facts import Pod, PodRef, Quarantine, View, Workload
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.cluster.pods import reader
from gpuwarden_controller.cluster.pods.workloads import add_workloads
from gpuwarden_controller.interface.answers import State
from gpuwarden_controller.planning.plan import plan
from gpuwarden_controller.queries.moves import must_go, pod_info
from gpuwarden_controller.queries.states import STATE_OF_PHASE

Pods = Mapping[PodRef, Pod | None]


async def read_pods(client: Client, *views: View) -> Pods:
    refs = {pod for view in views for use in view.uses for pod in use.pods}
    pods = await reader.read_pods(client, refs)
    await add_workloads(client, pods, clock.now())
    return pods


def spec_of(view: View) -> QuarantineSpec:
    assert view.target is not None
    return view.quarantine.spec if view.quarantine else QuarantineSpec(target=view.target)


def forecast(
    fleet: Fleet,
    key: str,
    spec: QuarantineSpec,
    pods: Pods,
    writing: Mapping[str, QuarantineSpec],
    now: datetime,
) -> QuarantineStatus:
    """Holds that the leader hasn't planned yet, or that we are still `writing`, go first.

    Otherwise a quick run of requests would all be promised the budget's last seat.
    """
    ahead = {name: q.spec for name, q in fleet.quarantines.items() if q.spec.holds} | dict(writing)
    budgets = fleet.budgets.copy()
    budgets.hold(f"plan {key}", ())
    for other, wanted in ahead.items():
        stored = fleet.quarantines.get(other)
        known = stored.status.holds if stored else ()
        if other != key and any(hold.id not in known for hold in wanted.holds):
            budgets.hold(f"plan {other}", ())
            status = _planned(fleet, other, wanted, {}, budgets, now)
            budgets.hold(f"plan {other}", seats_of(other, status))
    return _planned(fleet, key, spec, pods, budgets, now)


def _planned(
    fleet: Fleet, key: str, spec: QuarantineSpec, pods: Pods, budgets: Budgets, now: datetime
) -> QuarantineStatus:
    view = fleet.view(key, spec.target)
    stored = view.quarantine or Quarantine(key, "", "", spec, QuarantineStatus())
    view = replace(with_pods(view, pods), quarantine=stored._replace(spec=spec))
    return plan(view, budgets, now).status


def with_pods(view: View, pods: Pods) -> View:
    # That the caller may not read a pod says nothing of what the leader will find.
    seen = {ref.uid: pods.get(ref, reader.unread("")) for use in view.uses for ref in use.pods}
    running = {
        uid: Pod(pod.created, disruptions_allowed={}, workload=Workload()) if pod.unread else pod
        for uid, pod in seen.items()
        if pod
    }
    return replace(view, pods=running)


def count_unread(pods: Pods) -> int:
    return sum(bool(pod and pod.unread) for pod in pods.values())


def outlook_of(status: QuarantineStatus, dry_run: bool) -> dict[str, Any]:
    state = STATE_OF_PHASE[status.phase] if status.phase else State.PENDING
    fields = {"state": state, "message": status.message, "devices": status.devices}
    return fields | fates(status.pods) | {"dry_run": dry_run}


def fates(pods: Sequence[PodStatus]) -> dict[str, Any]:
    return {
        "pods": tuple(pod_info(pod) for pod in pods if must_go(pod)),
        "staying": tuple(pod_info(pod) for pod in pods if not must_go(pod)),
    }
