"""Holds a fenced, idle GPU with a claim, as autoscalers read no taints and take it for free."""

from gpuwarden.kube import kinds
from gpuwarden.names import PLACEHOLDER_PREFIX, digest
from gpuwarden.resources.quarantine import Device
from gpuwarden_controller.cluster import dra_driver
from gpuwarden_controller.cluster.budgets import UNPROVEN
from gpuwarden_controller.cluster.facts import name_of
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.fencing.rules import is_fenced
from gpuwarden_controller.planning.remedies.machine import current_job
from gpuwarden_controller.planning.writes import DeletePlaceholder, PutPlaceholder, Write

_MOST_DEVICES = 32


def placeholder_writes(draft: Draft) -> tuple[list[Write], list[Write]]:
    """Removals come before a fence goes or a diagnostic starts. If two claims hold one device and
    either is freed, the scheduler takes the device for free.
    """
    view, devices = draft.view, _wanted(draft)
    names = tuple(map(name_of, devices))
    name = PLACEHOLDER_PREFIX + digest(view.key, *map(str, devices), length=12)
    # One that has no allocation was left half made.
    stale = [each for each in view.placeholders if (each.name, each.devices) != (name, names)]
    missing = devices and len(stale) == len(view.placeholders) and kinds.CLAIM not in view.behind
    return [*map(DeletePlaceholder, stale)], [PutPlaceholder(name, devices)] if missing else []


def _wanted(draft: Draft) -> tuple[Device, ...]:
    view, status, identity = draft.view, draft.status, draft.view.identity
    if not (draft.policy.placeholders and view.target and view.target.gpu and is_fenced(draft)):
        return ()
    used = view.uses or not all(use.admin for use in view.bystanders)
    tested = current_job(status) or (status.fence and status.fence.budget == UNPROVEN)
    if used or tested or draft.observing or identity.retired:
        return ()
    there = [d for d in identity.devices if d not in identity.unpublished | identity.contested]
    whole = [device for device in there if dra_driver.is_whole_gpu(device.device)]
    return tuple(whole or there)[:_MOST_DEVICES]
