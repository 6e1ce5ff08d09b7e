"""Asks the planner what a change to a quarantine's spec would lead to."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from gpuwarden.kube.client import Client
from gpuwarden.resources.quarantine import QuarantineSpec, QuarantineStatus
from gpuwarden_controller.cluster.budgets import Budgets, seats_of
from gpuwarden_controller.cluster.facts import Pod, PodRef, Quarantine, View
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.cluster.pods import reader
from gpuwarden_controller.planning.plan import plan

Pods = Mapping[PodRef, Pod | None]


async def read_pods(client: Client, view: View) -> Pods:
    return await reader.read_pods(client, {pod for use in view.uses for pod in use.pods})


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
    running = {uid: pod._replace(unread="") for uid, pod in seen.items() if pod}
    return replace(view, pods=running)
