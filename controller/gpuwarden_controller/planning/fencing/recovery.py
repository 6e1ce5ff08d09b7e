"""Episodes and strikes, and how long a GPU must be clean before its fence goes."""

from datetime import timedelta

from gpuwarden.resources.quarantine import Episode, Phase, RepairStep
from gpuwarden.units import format_duration
from gpuwarden_controller.planning.causes.demands import is_strike
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.remedies.machine import has_unfinished_job

_LONGEST_WAIT = timedelta(hours=1)
_MAX_EPISODES = 32


def open_episode(draft: Draft) -> Episode | None:
    """An episode runs from the fence for a fault until the GPU has been clean for long enough."""
    return next((episode for episode in draft.status.episodes if episode.ended_at is None), None)


def count_episodes(draft: Draft) -> None:
    status, strikes = draft.status, draft.policy.strikes
    recent = []
    for episode in status.episodes:
        if episode.ended_at and draft.now < episode.ended_at + strikes.window:
            recent.append(episode)
            draft.plan_again_at(episode.ended_at + strikes.window)
    current = open_episode(draft)
    if status.faults and status.fence:
        current = current or Episode(started_at=draft.now)
        if any(is_strike(draft, fault) for fault in status.faults):
            current = Episode(started_at=current.started_at, strike=True)
    # The oldest episodes without a strike go first, so that flapping can't push a strike out.
    while current and len(recent) >= _MAX_EPISODES:
        recent.remove(next((episode for episode in recent if not episode.strike), recent[0]))
    episodes = (*recent, current) if current else tuple(recent)
    count = sum(episode.strike for episode in episodes)
    status.episodes, status.strikes = episodes, count
    if current and current.strike and count >= strikes.limit and not status.needs_person:
        draft.status.needs_person = f"it failed {count} times in {format_duration(strikes.window)}"
        draft.record("TooManyStrikes", f"{draft.status.needs_person}; a person must release it")


def await_recovery(draft: Draft) -> None:
    """End the episode on a clean report from after the wait."""
    status, report, gpu = draft.status, draft.view.report, draft.fresh_gpu
    repair = status.repair
    repairing = bool(repair and repair.step is not RepairStep.SUCCEEDED) or has_unfinished_job(
        draft
    )
    waiting = open_episode(draft) and not (status.faults or status.needs_person or repairing)
    if not (waiting and report and gpu and gpu.readable):
        status.clean_since = status.release_at = None
        return
    clean_since = status.clean_since or (draft.now if repair else report.seen_at)
    release_at = clean_since + release_wait(draft.policy.release_after, len(status.episodes))
    status.clean_since, status.release_at = clean_since, release_at
    if report.seen_at >= release_at:
        end_episode(draft)


def release_wait(base: timedelta, episodes: int) -> timedelta:
    doubled: timedelta = min(base, _LONGEST_WAIT) * 2 ** min(episodes - 1, 24)
    return max(base, min(doubled, _LONGEST_WAIT))


def end_episode(draft: Draft) -> None:
    status = draft.status
    status.episodes = tuple(
        Episode(started_at=e.started_at, ended_at=e.ended_at or draft.now, strike=e.strike)
        for e in status.episodes
    )
    status.clean_since = status.release_at = status.repair = None


def retire(draft: Draft) -> None:
    """A GPU that has left keeps its fence and its episode, in case it comes back as it was."""
    status, identity = draft.status, draft.view.identity
    since = status.since if status.phase is Phase.RETIRED and status.since else draft.now
    draft.plan_again_at(since + draft.view.retention)
    if not identity.devices or draft.now >= since + draft.view.retention:
        status.fence = None
    if identity.replaced or not (status.fence or status.faults):
        end_episode(draft)
