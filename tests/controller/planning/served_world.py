"""The world with one Deployment: its ReplicaSet, its disruption budget and a scheduler."""

from datetime import timedelta

from gpuwarden_controller.cluster import facts
from gpuwarden_controller.planning import writes as w
from tests.controller.planning.led_world import LedWorld
from tests.controller.planning.world import tolerating

LOADS = timedelta(seconds=10)


class ServedWorld(LedWorld):
    def __init__(self, policy=None, replicas=1, min_available=None, surges=True, grace=0, **size):
        self.wanted, self.min_available, self.surges, self.grace = (
            replicas,
            min_available,
            surges,
            grace,
        )
        self.quota = self.crashing = False
        self.replicas = {}
        """Each pod, with its GPU and when it was scheduled."""
        self.pending = []
        """When each of those that wait for a GPU was made."""
        self.least = replicas
        """The fewest that have served at once."""
        super().__init__(policy, **size)
        self.wait(15)
        self.least = len(self.serving())

    def serving(self):
        running = ((pod, at) for pod, (_, at) in self.replicas.items() if self.is_running(pod))
        return [pod for pod, at in running if at and self.now >= at + LOADS]

    def gpus_served(self):
        return sorted(self.replicas[pod][0] for pod in self.serving())

    def detached(self):
        return [
            pod for pod in self.replicas if self.is_running(pod) and self.pods[pod.uid].detached
        ]

    def free(self):
        tainted = {rule.selector for rule in self.stored["rule"].values()}
        cards = (gpu for node in self.cards.values() for gpu in node)
        return [
            g for g in cards if self.device(g) not in tainted and not self.uses_of(self.device(g))
        ]

    def run_controllers(self):
        serving = self.serving()
        own = [p for p in self.replicas if self.is_running(p) and not self.pods[p.uid].detached]
        own.sort(key=lambda pod: pod not in serving)
        while len(own) + len(self.pending) > self.wanted:
            self.pending.pop() if self.pending else self.end_pod(own.pop())
        while len(own) + len(self.pending) < self.wanted and not self.is_over_quota():
            self.pending.append(self.now)
        for gpu in self.free()[: len(self.pending)]:
            self.pending.pop()
            pod = self.run(gpu, *[tolerating(self.grace)] * bool(self.grace))
            self.pods[pod.uid] = self.pods[pod.uid]._replace(template_hash="abc")
            self.replicas[pod] = gpu, None if self.crashing else self.now
        self.least = min(self.least, len(self.serving()))

    def is_over_quota(self):
        return (
            self.quota
            and sum(map(self.is_running, self.replicas)) + len(self.pending) >= self.wanted
        )

    def allowed(self):
        room = len(self.serving()) - (self.min_available or 0)
        return {} if self.min_available is None else {"default/web": max(room, 0)}

    def plan_for(self, key):
        running, serving = list(filter(self.is_running, self.replicas)), self.serving()
        siblings = [facts.Sibling(f"new-{at}", unschedulable_since=at) for at in self.pending]
        for pod in running:
            at, detached = self.replicas[pod][1], self.pods[pod.uid].detached
            failure = "" if at else "CrashLoopBackOff"
            siblings.append(facts.Sibling(pod.uid, detached, pod in serving, None, at, failure))
        short = sum(not each.detached for each in siblings) < self.wanted
        refusal = "exceeded quota" * (self.quota and short)
        replicas = facts.ReplicaSet("web-abc", self.wanted, self.surges, tuple(siblings), refusal)
        for pod in running:
            self.pods[pod.uid] = self.pods[pod.uid]._replace(
                workload=facts.Workload(True, replica_set=replicas),
                disruptions_allowed=self.allowed(),
                ready=pod in serving,
            )
        return super().plan_for(key)

    def _apply(self, view, write):
        guarded = isinstance(write, w.EvictPod) and write.pod in self.serving() and not write.force
        if guarded and 0 in self.allowed().values():
            refusal = facts.Refusal(self.now, "it would violate the disruption budget")
            self.pods[write.pod.uid] = self.pods[write.pod.uid]._replace(refusal=refusal)
            self.fleet.dirty.add(view.key)
        else:
            super()._apply(view, write)

    def steps(self):
        """The controllers are quick, but not as quick as the fences of one hold."""
        while True:
            yield from super().steps()
            before = len(self.pods), len(self.replicas), len(self.pending)
            self.run_controllers()
            if before == (len(self.pods), len(self.replicas), len(self.pending)):
                return
