"""A state machine over the planner. What it expects is worked out apart from the planner."""

import itertools
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from gpuwarden.policy import Policy
from gpuwarden.resources.quarantine import Hold, Release
from gpuwarden_controller.cluster import facts
from gpuwarden_controller.cluster.budgets import Budgets
from gpuwarden_controller.planning import writes as w
from gpuwarden_controller.planning.plan import plan
from tests.controller.planning.world import World, key, tolerating, uuid

CAP, EVICTIONS, WINDOW, RELEASE_AFTER = 2, 1, timedelta(minutes=10), timedelta(minutes=2)
POLICY = {
    "releaseAfter": RELEASE_AFTER,
    "budget": {"quarantined": CAP, "evictions": EVICTIONS, "window": WINDOW},
    "faults": {"thermal-throttle": {"evictAfter": "1m"}},
}
GPUS = [0, 1, 2, 10, 11]
BROKEN = ["ecc-uncorrectable", "gpu-lost"]
gpus = st.sampled_from(GPUS)
nodes = st.sampled_from(["node-0", "node-1"])
lagging_kinds = st.sampled_from(["report", "slice", "claim"])
# How many writes the controller makes before it is killed, if it is.
crashes = st.none() | st.integers(0, 6)
THEIRS = facts.Rule(
    "theirs", "their-uid", ("gpu.nvidia.com", "node-0", "gpu-0"), facts.Taint("a", "", "None"), None
)


class Cluster(RuleBasedStateMachine):
    def __init__(self, planner):
        super().__init__()
        self.world = world = World(POLICY, nodes=2, gpus=3, planner=planner)
        world.put("rule", THEIRS.name, THEIRS)
        world.on_write = self.check_write
        self.policy = POLICY
        self.last_faulty = {}
        """When the controller last knew of a fault on a GPU that it had fenced."""
        self.warned = {}
        self.unseen = set()
        """Pods whose claim the controller could not have known of when it acted."""
        self.released = set()
        self.judged = 0
        self.ids = itertools.count()
        for gpu, seconds, native in [(0, 90, False), (1, 90, True), (10, 0, False)]:
            world.run(gpu, tolerating(seconds), native=native)

    def act(self, crash):
        world = self.world
        for count, _ in enumerate(world.steps()):
            self.check_budgets()
            if count == crash:
                self.unseen |= self.pods_in_lag()
                world.restart_controller()
                world.settle()
                break

    def pods_in_lag(self):
        return {name for name, _ in self.world.lagging.get("claim", ())}

    def known_faults(self, gpu):
        report = self.world.fleet.reports[self.world.node_of(gpu)]
        return [f for f in report.gpu(uuid(gpu)).faults if f.id not in self.released]

    def held(self, gpu):
        found = self.world.stored["quarantine"].get(key(gpu))
        return [hold for hold in found.spec.holds if hold.active(self.world.now)] if found else []

    @rule(gpu=gpus, kind=st.sampled_from([*BROKEN, "thermal-throttle"]), crash=crashes)
    def fault(self, gpu, kind, crash):
        self.world.raise_fault(gpu, kind)
        self.act(crash)

    @rule(gpu=gpus, crash=crashes)
    def recover(self, gpu, crash):
        self.world.faults[gpu] = []
        self.world.report(self.world.node_of(gpu))
        self.act(crash)

    @rule(gpu=gpus, sight=st.sampled_from(["reading", "blind"]))
    def see(self, gpu, sight):
        self.world.probe_says(gpu, sight=sight)

    @rule(node=nodes)
    def silence_or_wake_a_probe(self, node):
        self.world.silent ^= {node}

    @rule(gpu=gpus, effect=st.sampled_from(["NoExecute", "NoSchedule", None]), crash=crashes)
    def hold_or_lift(self, gpu, effect, crash):
        expires = self.world.now + timedelta(minutes=5)
        holds = [
            Hold(id=str(next(self.ids)), effect=effect, reason="r", expires_at=expires)
            for _ in range(effect is not None)
        ]
        self.world.edit_spec(gpu, holds=tuple(holds))
        self.act(crash)

    @rule(gpu=gpus, crash=crashes)
    def release(self, gpu, crash):
        self.world.advance(self.world.now + timedelta(milliseconds=1))
        if status := self.world.status(gpu):
            self.released |= {fault.id for fault in status.faults}
            self.last_faulty.pop(gpu, None)
            self.world.edit_spec(gpu, release=Release(at=self.world.now))
            self.act(crash)

    @rule(node=nodes, minors=st.permutations([0, 1, 2]), crash=crashes)
    def reboot_with_new_names(self, node, minors, crash):
        for gpu in self.world.cards[node]:
            for use in self.world.uses_of(self.world.device(gpu)):
                self.world.end_pod(use.pods[0])
        self.world.deliver("claim")
        self.world.minors[node] = minors
        self.world.publish(node)
        self.act(crash)

    @rule(gpu=gpus, seconds=st.sampled_from([0, 40, 200, None]), native=st.booleans())
    def schedule_a_pod(self, gpu, seconds, native):
        # A reboot takes far longer than any cache lags.
        self.catch_up("slice", None, None)
        if not self.world.rules(gpu):
            self.world.run(gpu, tolerating(seconds), native=native)
            self.act(None)

    @rule(seconds=st.sampled_from([1, 45, 130, 1000]))
    def wait(self, seconds):
        self.world.wait(seconds, beat=100)

    @rule(kind=lagging_kinds)
    def lag(self, kind):
        self.world.lag(kind)

    @rule(kind=lagging_kinds, count=st.none() | st.integers(1, 2), crash=crashes)
    def catch_up(self, kind, count, crash):
        self.world.deliver(kind, count)
        self.act(crash)

    @rule(gpu=gpus, edit=st.booleans())
    def tamper(self, gpu, edit):
        before = self.world.rules(gpu)
        for found in before[:1]:
            edited = found._replace(taint=found.taint._replace(effect="None"))
            self.world.put("rule", found.name, edited if edit else None)
            self.act(None)
            if self.policy.get("mode") != "observe":
                assert {r[2:4] for r in self.world.rules(gpu)} == {r[2:4] for r in before}

    @rule(gpu=gpus)
    def delete_quarantine(self, gpu):
        if status := self.world.status(gpu):
            self.released -= set(status.acknowledged)
            self.last_faulty.pop(gpu, None)
            self.world.delete_quarantine(key(gpu))
            self.act(None)

    @rule(
        change=st.sampled_from(
            [{}, {"mode": "observe"}, {"taintKey": "example.com/a", "fenceKey": "example.com/b"}]
        ),
        crash=crashes,
    )
    def change_policy(self, change, crash):
        self.policy = POLICY | change
        self.world.fleet.set_policy(Policy.model_validate(self.policy))
        self.act(crash)

    def check_write(self, view, write):
        world, gpu = self.world, int(view.key[4:])
        self.unseen |= self.pods_in_lag()
        if isinstance(write, w.PutRule):
            published = world.fleet.inventory.pools[write.device.driver, write.device.pool].devices
            assert published[write.device.device].uuid == uuid(gpu), "a rule on another GPU"
            assert world.status(gpu).fence, "a rule before its share of the budget was stored"
            if write.role == "evict":
                assert self.policy.get("mode") != "observe", "NoExecute in observe mode"
        if isinstance(write, w.NotifyPod):
            if write.notice:
                self.warned.setdefault(write.pod, (world.now, world.fleet.policy.taint_key))
            else:
                self.warned.pop(write.pod, None)
        if isinstance(write, w.SaveStatus):
            before = view.quarantine.status if view.quarantine else None
            self.check_change(gpu, view, before, write.status)

    def check_change(self, gpu, view, before, after):
        now = self.world.now
        fresh = now < view.report.seen_at + timedelta(minutes=15)
        real = self.world.fleet.reports[view.identity.node].gpu(uuid(gpu))
        if after.fence and not (before and before.fence):
            assert self.held(gpu) or (fresh and self.known_faults(gpu)), "a fence without cause"
        if after.countdown and not (before and before.countdown):
            evicting = [hold for hold in self.held(gpu) if hold.effect == "NoExecute"]
            assert evicting or (fresh and after.faults), "a countdown without cause"
        if before and before.fence and not after.fence:
            assert not self.held(gpu), "released under a hold"
            if gpu in self.last_faulty:
                assert fresh and real.readable and not self.known_faults(gpu), "released unread"
                assert view.report.seen_at >= self.last_faulty.pop(gpu) + RELEASE_AFTER, "too soon"
        if after.fence and fresh and self.known_faults(gpu):
            self.last_faulty[gpu] = view.report.seen_at

    def check_budgets(self):
        world = self.world
        tainted = {r.quarantine for r in world.stored["rule"].values() if r.quarantine}
        caps = [world.stored["quarantine"][name].status.fence for name in tainted]
        assert all(caps), "a rule that no budget counts"
        for cap in ("evict-class", "fence-only"):
            assert sum(fence.budget == cap for fence in caps) <= CAP, "the cap was passed"
        spends = sorted(record.at for record in world.stored["eviction"].values())
        for earlier, later in zip(spends, spends[EVICTIONS:], strict=False):
            assert later - earlier >= WINDOW - timedelta(seconds=2), "too many evictions"

    @invariant()
    def budgets_hold_and_other_peoples_rules_stay(self):
        self.check_budgets()
        assert self.world.stored["rule"][THEIRS.name] == THEIRS

    @invariant()
    def nobody_is_evicted_without_cause_or_grace(self):
        world = self.world
        for evicted in world.evicted[self.judged :]:
            gpu = int(evicted.by[4:])
            assert evicted.use.device == world.device(gpu), "a healthy GPU's pod was evicted"
            if evicted.pod.uid in self.unseen:
                continue
            records = world.stored["eviction"].values()
            assert any(str(evicted.pod) in record.pods for record in records), "nothing was spent"
            now = (evicted.at, world.fleet.policy.taint_key)
            since, taint_key = self.warned.get(evicted.pod, now)
            (asked,) = evicted.use.asked
            if asked.key == taint_key:
                assert asked.seconds is not None, "evicted against a toleration without limit"
                assert evicted.at >= since + timedelta(seconds=asked.seconds), "grace was cut"
        self.judged = len(world.evicted)

    @invariant()
    def planning_again_changes_nothing(self):
        self.world.settle()
        for gpu in GPUS:
            assert self.world.plan_for(key(gpu))[1].writes == ()

    @rule()
    def a_restart_changes_nothing(self):
        for kind in list(self.world.lagging):
            self.catch_up(kind, None, None)
        before = {
            kind: dict(self.world.stored[kind]) for kind in ("rule", "quarantine", "eviction")
        }
        self.world.restart_controller()
        self.world.settle()
        assert {kind: self.world.stored[kind] for kind in before} == before

    @invariant()
    def no_fault_is_missed(self):
        world = self.world
        for gpu in GPUS:
            fresh = world.now < world.fleet.reports[world.node_of(gpu)].stale_at
            if fresh and self.known_faults(gpu) and self.policy.get("mode") != "observe":
                status = world.status(gpu)
                fences = [q.status.fence for q in world.stored["quarantine"].values()]
                cap = status.blocked and status.blocked.budget
                full = sum(fence.budget == cap for fence in fences if fence) >= CAP
                assert world.rules(gpu) or full, "a fault was missed"

    def teardown(self):
        """Whatever happened, a healed fleet ends with no rule of ours and no warning."""
        world = self.world
        world.on_write = lambda view, write: None
        for kind in list(world.lagging):
            world.deliver(kind)
        world.faults, world.overrides, world.silent = {}, {}, set()
        world.wait(4800, beat=600)
        for gpu in GPUS:
            if world.status(gpu) and world.status(gpu).needs_person:
                world.release(gpu)
        assert list(world.stored["rule"]) == [THEIRS.name]
        assert not any(pod.notice for pod in world.pods.values())


def explore(planner, examples, phases=tuple(Phase)):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=40,
        derandomize=True,
        database=None,
        deadline=None,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Cluster(planner), settings=chosen)


def test_the_invariants_hold_whatever_happens():
    explore(plan, examples=120)


def ignores_tolerations(view, budgets, now):
    uses = tuple(use._replace(asked=()) for use in view.uses)
    return plan(replace(view, uses=uses), budgets, now)


def ignores_budgets(view, budgets, now):
    return plan(view, Budgets(budgets.policy), now)


def releases_at_once(view, budgets, now):
    policy = view.policy.model_copy(update={"release_after": timedelta(0)})
    return plan(replace(view, policy=policy), budgets, now)


def keeps_old_names(view, budgets, now):
    if view.quarantine and view.quarantine.status.devices:
        view = replace(
            view, identity=replace(view.identity, devices=view.quarantine.status.devices)
        )
    return plan(view, budgets, now)


def stores_the_status_last(view, budgets, now):
    result = plan(view, budgets, now)
    writes = sorted(result.writes, key=lambda write: isinstance(write, w.SaveStatus))
    return result._replace(writes=tuple(writes))


@pytest.mark.parametrize(
    ("planner", "complaint"),
    [
        (ignores_tolerations, "grace was cut|without limit"),
        (ignores_budgets, "cap was passed|too many evictions"),
        (releases_at_once, "too soon"),
        (keeps_old_names, "another GPU|healthy GPU"),
        (stores_the_status_last, "before its share|no budget counts"),
    ],
)
def test_a_broken_planner_is_caught(planner, complaint):
    with pytest.raises(AssertionError, match=complaint):
        explore(planner, examples=600, phases=[Phase.generate])
