"""The busy cluster, where a lost GPU has its node rebooted."""

from collections import Counter
from datetime import timedelta

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from gpuwarden_controller.planning import writes as w
from tests.controller.planning.busy_machine import POLICY, BusyCluster, slots
from tests.controller.planning.machine import NODES, nodes, pauses
from tests.controller.planning.test_reboot import REBOOT


class RebootingCluster(BusyCluster):
    policy = POLICY | {"repair": POLICY["repair"] | REBOOT}

    def __init__(self, planner):
        self.asked, self.going_down = Counter(), {}
        super().__init__(planner)

    @rule(slot=slots, pause=pauses, job_leaves=st.booleans())
    def lose_a_gpu(self, slot, pause, job_leaves):
        self.fault(slot, "gpu-lost", pause)
        self.world.wait(70)
        for pod in self.members if job_leaves else ():
            self.world.slow.discard(pod.uid)
            self.world.end_pod(pod)
        self.world.wait(15)

    @rule(node=nodes, cures=st.booleans(), away=st.sampled_from([0, 300, 4000]))
    def boot(self, node, cures, away):
        world = self.world
        if node not in self.going_down:
            return
        world.silent.add(node)
        world.wait(away, beat=800)
        self.unproven |= self.going_down.pop(node) & set(world.cards[node])
        for gpu in world.cards[node] if cures else ():
            self.broken_at.pop(gpu, None)
        world.boot(node, cures)

    def release(self, slot):
        self.going_down.get(slot[0], set()).discard(self.card(slot))
        super().release(slot)

    release = rule(slot=slots)(release)

    def end_job(self, job, outcome):
        if "reboot" in job.name and not job.deleting:
            self.world.put("job", job.name, job._replace(succeeded=outcome == "passes"))
        else:
            super().end_job(job, outcome)

    def is_stuck(self, pod):
        """Still terminating five minutes after it should have ended."""
        found = self.world.pods[pod.uid]
        return found.terminating and self.world.now >= found.ends_by + timedelta(minutes=5)

    def check_write(self, view, write):
        super().check_write(view, write)
        if not (isinstance(write, w.CreateJob) and write.kind == "reboot"):
            return
        world, node = self.world, view.identity.node
        self.asked[node, world.boots[node]] += 1
        assert self.asked[node, world.boots[node]] == 1, "a second reboot of one boot"
        self.going_down[node] = set(world.cards[node])
        for gpu in world.cards[node]:
            assert world.rules(gpu), "rebooted with a GPU in service"
            pods = [pod for use in world.uses_of(world.device(gpu)) for pod in use.pods]
            assert all(map(self.is_stuck, pods)), "14: rebooted under a job"
            assert self.holds.get(gpu, world.now) <= world.now, "rebooted under a hold"
            assert not any(self.maintenance_on(gpu, world.now)), "rebooted under maintenance"

    @invariant()
    def no_gpu_returns_before_the_boot(self):
        for node, gpus in self.going_down.items():
            assert all(map(self.world.rules, gpus & set(self.world.cards[node]))), "10: returned"

    def teardown(self):
        for node in NODES:
            self.world.boots[node] += 1
        super().teardown()
