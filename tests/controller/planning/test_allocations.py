"""An allocation stays with its card, on slices shaped as NVIDIA's driver publishes them."""

import pytest

from gpuwarden.names import NVIDIA_DRIVER
from gpuwarden_controller.cluster import objects
from tests.controller.planning.world import EVICTED, FENCED, World, tolerating, uuid

# In PCI order. The driver names a card by its minor, and its VFIO twin by this order.
ADDRESSES = ["0000:1a:00.0", "0000:1b:00.0", "0000:4a:00.0", "0000:4b:00.0"]
MINORS = [2, 3, 0, 1]
restarts = pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])


def device(name, card, kind, **more):
    texts = {"type": kind, "resource.kubernetes.io/pciBusID": ADDRESSES[card], **more}
    return {"name": name, "attributes": {key: {"string": text} for key, text in texts.items()}}


class Host(World):
    def __init__(self, policy=None):
        super().__init__(policy, gpus=0)
        self.cards["node-0"], self.minors["node-0"] = [0, 1, 2, 3], MINORS
        self.addresses = dict(enumerate(ADDRESSES))
        self.report("node-0")

    def slices(self, *groups):
        """The real driver keeps generation 1 when it restarts."""
        for name in sorted(self.stored["slice"])[len(groups) :]:
            self.put("slice", name, None)
        for number, devices in enumerate(groups):
            pool = {"name": "node-0", "generation": 1, "resourceSliceCount": len(groups)}
            spec = {"driver": NVIDIA_DRIVER, "nodeName": "node-0", "pool": pool, "devices": devices}
            self.put("slice", f"node-0{'+' * number}", objects.resource_slice({"spec": spec}))
        self.settle()

    def passthrough(self, in_sysfs=(0, 1, 2, 3), bound=()):
        whole = [
            device(f"gpu-{MINORS[c]}", c, "gpu", uuid=uuid(c)) for c in in_sysfs if c not in bound
        ]
        twins = [
            device(f"gpu-vfio-{n}", card, "vfio", uuid=f"00000000-0000-5000-8000-{card:012}")
            for n, card in enumerate(in_sysfs)
        ]
        self.slices(whole + twins)

    def dynamic_mig(self):
        self.slices(
            *(
                [
                    device(f"gpu-{minor}", card, "gpu", uuid=uuid(card)),
                    device(f"gpu-{minor}-mig-1g10gb-19-0", card, "mig", parentUUID=uuid(card)),
                ]
                for card, minor in enumerate(MINORS)
            )
        )

    def run_on(self, name, seconds=0, native=False):
        asked = (tolerating(seconds),)
        pod = self.start_pod(
            name, (NVIDIA_DRIVER, "node-0", name), asked=asked, copied=asked * native
        )
        self.settle()
        return pod

    def gone(self):
        return [each.pod for each in self.evicted]


def renumbered(restart, slices_went):
    """A pod has card 2 as gpu-vfio-2. Card 1 leaves sysfs, so that name is now card 3's."""
    host = Host()
    host.passthrough()
    pod = host.run_on("gpu-vfio-2", 30, native=True)
    host.passthrough(bound=[2])
    if slices_went:
        host.slices()
    host.passthrough(in_sysfs=[0, 2, 3], bound=[2])
    if restart:
        host.restart_controller()
    return host, pod


@restarts
@pytest.mark.parametrize("slices_went", [False, True])
def test_the_fault_of_a_names_new_card_spares_the_job_on_its_old_one(restart, slices_went):
    host, spared = renumbered(restart, slices_went)
    unlucky = host.run_on("gpu-1")
    host.fail(3)
    host.wait(60)
    assert (host.gone(), host.pods[spared.uid].notice) == ([unlucky], None)
    assert [r.taint.effect for r in host.rules(3) if r.selector[2] == "gpu-vfio-2"] == FENCED
    assert host.status(3).conditions[0].status == "True"
    assert list(host.stored["report"]["node-0"].requests) == [uuid(2)], "the wrong card let go"
    host.end_pod(spared)
    host.settle()
    assert host.effects(3) == sorted(EVICTED * 2)
    assert host.stored["report"]["node-0"].allocations == ()


@restarts
@pytest.mark.parametrize("slices_went", [False, True])
def test_the_fault_of_its_own_card_evicts_it_and_taints_no_other_cards_name(restart, slices_went):
    host, pod = renumbered(restart, slices_went)
    host.fail(2)
    host.wait(60)
    assert 30 <= host.evicted_after(pod) <= 32
    assert "gpu-vfio-2" not in host.tainted()


def test_a_pod_that_joins_the_claim_has_the_claims_card():
    host, first = renumbered(restart=False, slices_went=False)
    (use,) = host.stored["claim"][first.uid]
    second = first._replace(name="second", uid="second-uid")
    host.pods[second.uid] = host.pods.pop(first.uid)
    host.put("claim", first.uid, (use._replace(pods=(second,)),))
    host.settle()
    host.restart_controller()
    host.fail(3)
    host.wait(60)
    assert host.gone() == []


def test_a_new_allocation_of_the_name_has_the_new_card_even_if_made_with_the_controller_down():
    host, first = renumbered(restart=False, slices_went=False)
    host.lag("claim")
    host.end_pod(first)
    second = host.start_pod("second", (NVIDIA_DRIVER, "node-0", "gpu-vfio-2"))
    host.restart_controller()
    host.fail(3)
    assert host.gone() == [second]


def test_nothing_is_stored_while_the_slices_tell():
    host = Host()
    host.passthrough()
    host.run_on("gpu-vfio-2")
    host.passthrough(bound=[2])
    assert host.stored["report"]["node-0"].allocations == ()


@pytest.mark.parametrize(
    ("layout", "name", "seen"),
    [
        (Host.passthrough, "gpu-0", True),
        (Host.passthrough, "gpu-0", False),
        (Host.passthrough, "gpu-vfio-2", True),
        (Host.dynamic_mig, "gpu-0-mig-1g10gb-19-0", True),
        (Host.dynamic_mig, "gpu-0-mig-1g10gb-19-0", False),
    ],
)
def test_a_second_card_fails_after_the_slices_went_and_the_controller_restarted(layout, name, seen):
    host = Host()
    layout(host)
    unlucky, _ = host.run_on(name, 30), host.run_on("gpu-1")
    host.fail(1, "gpu-lost")
    if not seen:
        host.lag("slice")
    host.slices()
    host.restart_controller()
    host.fail(2)
    host.fail(0)
    host.wait(60)
    assert (host.gone(), round(host.evicted_after(unlucky))) == ([unlucky], 31)
    assert {rule.selector[2] for rule in host.rules(2)} == {name, "gpu-0"}
    assert {rule.selector[2] for rule in host.rules(0)} == {"gpu-2"}


def test_no_name_is_made_up_for_a_node_that_never_had_the_driver():
    host = Host()
    host.slices()
    host.restart_controller()
    host.fail(2)
    assert (host.tainted(), host.status(2).phase) == (set(), "Blocked")
