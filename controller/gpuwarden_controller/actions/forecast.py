"""Asks the planner what a change to a quarantine's spec would lead to."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.resources.quarantine import QuarantineSpec, QuarantineStatus
from gpuwarden_controller.cluster import objects
from gpuwarden_controller.cluster.budgets import Budgets, seats_of
from gpuwarden_controller.cluster.facts import Pod, PodRef, Quarantine, View
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.planning.plan import plan

Pods = Mapping[PodRef, Pod | None]
# A pod that a claim names is taken to be running unless it was read and isn't.
_UNREAD = Pod(created=datetime.min.replace(tzinfo=UTC))


async def read_pods(client: Client, view: View) -> Pods:
    async def read(ref: PodRef) -> Pod | None:
        try:
            return objects.pod(await client.get(kinds.POD, ref.name, ref.namespace), ref.uid)
        except ApiError as error:
            if error.status != 403:
                raise
            return _UNREAD

    refs = list({pod for use in view.uses for pod in use.pods})
    return dict(zip(refs, await asyncio.gather(*map(read, refs)), strict=True))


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
    seen = {ref.uid: pods.get(ref, _UNREAD) for use in view.uses for ref in use.pods}
    running = {uid: pod for uid, pod in seen.items() if pod}
    view = replace(view, quarantine=stored._replace(spec=spec), pods=running)
    return plan(view, budgets, now).status
