"""`gpuwarden taint`, `untaint` and `release`"""

import asyncio
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from gpuwarden.errors import UserError
from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.resources.quarantine import GPUQuarantine, Target
from gpuwarden.text import counted
from gpuwarden.units import format_time, parse_duration
from gpuwarden_controller.cli import terminal
from gpuwarden_controller.cli.explain import pod_row
from gpuwarden_controller.cli.session import EXIT_NO, agreed, open_session
from gpuwarden_controller.cli.terminal import Terminal, warn
from gpuwarden_controller.cluster import clock
from gpuwarden_controller.cluster.version import known_bad
from gpuwarden_controller.interface.access import Permission
from gpuwarden_controller.interface.answers import Placed, Released, State
from gpuwarden_controller.interface.problems import Cause, Problem, invalid
from gpuwarden_controller.interface.requests import HoldTerms, ReleaseRequest
from gpuwarden_controller.queries import targets
from gpuwarden_controller.queries.describe import gpu_detail, holds_on

M = TypeVar("M", bound=BaseModel)
_POLL_SECONDS = 0.5


class Flags(NamedTuple):
    yes: bool
    dry_run: bool
    as_json: bool


async def taint(
    gpu: str,
    fields: dict[str, Any],
    flags: Flags,
    wait: bool,
    timeout: str | None,
    allow_known_bad: bool,
) -> int:
    terms, out = _checked(HoldTerms, fields), Terminal(stderr=flags.as_json)
    try:
        patience = parse_duration(timeout) if timeout else None
    except ValueError as error:
        raise UserError(f"--timeout: {error}") from None
    async with open_session() as session:
        client, actions = session.client, session.actions
        by = await session.caller(Permission.HOLD, *[Permission.FORCE] * terms.force)
        if not allow_known_bad:
            session.fleet.halted = known_bad(await client.server_version())
        target = targets.by_text(session.fleet, gpu)
        shown: set[str] | None = None
        # Another job may land on the GPU while the question waits.
        while not (flags.yes or flags.dry_run):
            preview = await actions.place(target, terms, by, dry_run=True)
            going = {pod_row(pod)[0] for pod in preview.pods}
            if shown is not None and going <= shown:
                break
            _print_hold(out, preview)
            question = f"Evict {counted(len(going), 'pod')}?" if going else "Place the hold?"
            if not agreed(question, client):
                return _declined()
            shown = going
            await session.caches.load(kinds.CLAIM)
        placed = await actions.place(target, terms, by, flags.dry_run)
        if flags.as_json:
            terminal.print_json(placed)
        else:
            if shown is None:
                _print_hold(out, placed)
            done = f"{'Placed' if placed.created else 'Renewed'} hold {placed.id}"
            out.line("Dry run: nothing was changed." if flags.dry_run else done)
            if placed.state is State.PENDING:
                warn(placed.message)
        if (wait or patience is not None) and not flags.dry_run:
            return await _until_drained(client, placed, patience, out)
    return 0


def _print_hold(out: Terminal, hold: Placed) -> None:
    names = ", ".join(device.device for device in hold.devices)
    where = f" ({hold.node}: {names})" if hold.node and names else ""
    until = f" until {format_time(hold.expires_at)}" if hold.expires_at else ""
    out.line(terminal.text(str(hold.gpu or hold.device), "bold"), f"{where}, {hold.effect}{until}")
    if old := hold.replaces:
        end = f"until {format_time(old.expires_at)}" if old.expires_at else "with no end"
        words = f"It replaces your hold with the same reason: {old.effect}, {end}."
        out.line(terminal.text(words, "bold red"))
    rows = [pod_row(pod) for pod in (*hold.pods, *hold.staying)]
    out.table(rows or [("no pod is on it" if hold.devices else hold.message,)], indent=2)


async def _until_drained(
    client: Client, hold: Placed, patience: timedelta | None, out: Terminal
) -> int:
    key, _, id_ = hold.id.partition(".")
    started, said = clock.now(), ""
    while patience is None or clock.now() - started < patience:
        try:
            found = await client.get(kinds.QUARANTINE, key)
        except ApiError as error:
            if not error.transient:
                raise
            news = str(error)
        else:
            stored = GPUQuarantine.model_validate(found) if found else None
            holds = stored.spec.holds if stored else ()
            if not (stored and any(h.id == id_ and h.active(clock.now()) for h in holds)):
                warn("the hold ended before the GPU was drained")
                return EXIT_NO
            status = stored.status
            drained = any(c.type == "Drained" and c.status == "True" for c in status.conditions)
            if drained and id_ in status.holds:
                out.line("Drained: it is fenced, and no pod is on it.")
                return 0
            pods = ", ".join(f"{pod.namespace}/{pod.name}" for pod in status.pods)
            news = f"Waiting for {pods}" if pods else said
        if news != said:
            out.line(said := news)
        await asyncio.sleep(_POLL_SECONDS)
    warn(f"not drained in time; the hold stays, and `gpuwarden explain {key}` says why")
    return EXIT_NO


async def untaint(gpu: str, every: bool, as_json: bool) -> int:
    async with open_session() as session:
        fleet, actions = session.fleet, session.actions
        by = await session.caller(Permission.HOLD)
        key, dot, _ = gpu.strip().lower().partition(".")
        if dot and key in fleet.quarantines:
            ids, target = [gpu], fleet.quarantines[key].spec.target
        else:
            target = targets.by_text(fleet, gpu)
            key = targets.key_of(fleet, target)
            holds = holds_on(fleet, key, "", clock.now())
            ids = [hold.id for hold in holds if every or hold.by == by]
            if not ids:
                others = ", ".join(sorted({hold.by or "someone" for hold in holds}))
                cure = f"--all lifts those of {others}" if holds else "`release` is for faults"
                raise Problem(Cause.NOT_FOUND, f"you have no hold on {target}; {cure}")
        lifted = [await actions.lift(id_, by) for id_ in ids]
        left = (await gpu_detail(session.client, fleet, target)).returns_when
    if as_json:
        terminal.print_json({"lifted": lifted, "returnsWhen": left})
        return 0
    out = Terminal()
    for hold in lifted:
        out.line(f"Lifted hold {hold.id}: {hold.reason}")
    out.section("It returns to service when", (("-", step) for step in left))
    return 0


async def release(gpu: str, reason: str, flags: Flags) -> int:
    request, out = _checked(ReleaseRequest, {"reason": reason}), Terminal(stderr=flags.as_json)
    async with open_session() as session:
        actions = session.actions
        by = await session.caller(Permission.RELEASE)
        target = targets.by_text(session.fleet, gpu)
        released = await actions.release(target, request, by, dry_run=True)
        asks = not (flags.yes or flags.dry_run)
        if asks or not flags.as_json:
            _print_release(out, target, released)
        if asks and not agreed("Release it?", session.client):
            return _declined()
        if not flags.dry_run:
            seen = request.model_copy(update={"faults": list(released.acknowledged)})
            released = await actions.release(target, seen, by)
    if flags.as_json:
        terminal.print_json(released)
    else:
        out.line("Dry run: nothing was changed." if flags.dry_run else "Released.")
    return 0


def _print_release(out: Terminal, target: Target, released: Released) -> None:
    out.line(terminal.text(str(target), "bold"))
    rows = [("acknowledges", f"{f.kind}: {f.message}".rstrip(": ")) for f in released.faults]
    rows = rows or [("acknowledges", "nothing, as no fault is open")]
    rows += [("leaves", f"the hold of {hold.by}: {hold.reason}") for hold in released.holds]
    out.table([*rows, ("afterwards", released.message or "in service")], indent=2)
    if released.caution:
        out.line(terminal.text(f"Careful: {released.caution}.", "bold red"))


def _checked(model: type[M], fields: dict[str, Any]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"--{invalid(error)}") from None


def _declined() -> int:
    warn("nothing was changed")
    return EXIT_NO
