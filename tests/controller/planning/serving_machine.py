"""A state machine over a Deployment, a job and a notebook, whose GPUs get into trouble."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from gpuwarden_controller.cluster import facts
from gpuwarden_controller.planning import writes as w
from tests.controller.planning.machine import nodes, pauses
from tests.controller.planning.served_world import ServedWorld

POLICY = {
    "releaseAfter": "1m",
    "placeholders": True,
    "defaultGrace": "20s",
    "budget": {"quarantined": 8, "evictions": 2},
    "faults": {"thermal-throttle": {"moveAfter": "1m"}},
}
gpus = st.sampled_from([0, 1, 2, 10, 11, 12])


class ServingCluster(RuleBasedStateMachine):
    def __init__(self, planner):
        super().__init__()
        self.planner = planner

    @initialize(replicas=st.integers(1, 3), surges=st.booleans(), grace=st.sampled_from([0, 30]))
    def deploy(self, replicas, surges, grace):
        size = {"nodes": 2, "gpus": 3, "planner": self.planner}
        self.world = world = ServedWorld(POLICY, replicas, replicas - 1, surges, grace, **size)
        self.notebook, self.rank = world.run(11), world.join(12, grace=0)
        bare = facts.Workload(False, "nothing would recreate it")
        world.pods[self.notebook.uid] = world.pods[self.notebook.uid]._replace(workload=bare)
        self.card_of = {self.notebook: 11, self.rank: 12}
        self.broken, self.held, self.observing = set(), {}, False
        self.evict, world._evict, world.on_write = (
            world._evict,
            self.check_eviction,
            self.check_write,
        )

    def act(self, pause):
        for count, _ in enumerate(self.world.steps()):
            if pause and count == pause[0]:
                self.world.restart_controller()
                return self.world.settle()
        return None

    @rule(
        gpu=gpus,
        kind=st.sampled_from(["thermal-throttle", "thermal-limited", "gpu-lost"]),
        pause=pauses,
    )
    def fault(self, gpu, kind, pause):
        self.broken |= {gpu} if kind == "gpu-lost" else set()
        self.world.raise_fault(gpu, kind)
        self.act(pause)

    @rule(gpu=gpus)
    def recover(self, gpu):
        self.world.heal(gpu)
        self.broken.discard(gpu)

    @rule(node=nodes)
    def hold_or_lift(self, node):
        if node in self.held:
            self.world.lift(self.held[node])
            del self.held[node]
        else:
            self.held[node] = f"maintenance-{node}"
            self.world.maintain(node, name=node)

    @rule()
    def switch_observe_mode(self):
        self.observing = not self.observing
        self.world.set_policy(POLICY | {"mode": "observe" if self.observing else "enforce"})

    @rule(trouble=st.sampled_from(["quota", "crashing", None, None]))
    def spoil_replacements(self, trouble):
        self.world.quota, self.world.crashing = trouble == "quota", trouble == "crashing"

    @rule(replicas=st.integers(0, 3))
    def scale(self, replicas):
        self.world.wanted, self.world.min_available = replicas, max(replicas - 1, 0)
        self.wait(15)

    @rule(seconds=st.sampled_from([5, 15, 70, 200]))
    def wait(self, seconds):
        self.world.wait(seconds, beat=250)

    def check_eviction(self, pod, use, by):
        world = self.world
        gpu = self.card_of.get(pod) or world.replicas[pod][0]
        assert not self.observing, "14: evicted in observe mode"
        ordered, left = world.node_of(gpu) in self.held, len(world.serving()) - 1
        if gpu not in self.broken and pod in world.serving():
            assert left >= world.min_available, "a disruption budget was broken"
            assert ordered or not world.surges or left >= world.wanted, "16: a replica went missing"
        if not (gpu in self.broken or ordered):
            assert world.faults.get(gpu), "14: a healthy GPU's pod was evicted"
            assert pod != self.notebook, "16: nothing will recreate it"
            replaced = world.pods[pod.uid].detached
            assert replaced or world.free(), "16: it had nowhere to go"
        if pod == self.notebook:
            assert (world.now - world.told[pod]["Annotation"]).seconds >= 20, "7: grace was cut"
        self.evict(pod, use, by)

    def check_write(self, view, write):
        if isinstance(write, w.DetachPod) and write.detached:
            assert self.world.surges, "an extra pod for a Deployment that allows none"

    @invariant()
    def all_is_well(self):
        world = self.world
        world.settle()
        for pod in world.detached():
            gpu = world.replicas[pod][0]
            troubled = world.faults.get(gpu) or world.node_of(gpu) in self.held
            assert troubled and world.wanted and not self.observing, (
                "17: a replica is left detached"
            )
        fenced = {rule.selector for rule in world.stored["rule"].values()}
        for (name,) in (each.devices for each in world.stored["placeholder"].values()):
            assert name in fenced and not world.uses_of(name), "a placeholder on a GPU in use"
