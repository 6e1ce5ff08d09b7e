from tests.controller.reconcile.looking import (
    BOTH,
    node_conditions,
    until_sights,
    until_taints,
)

FENCE = ("NoSchedule",)


async def until_conditions(sandbox, node, *wanted):
    async def difference():
        return await node_conditions(sandbox, node) ^ {"Ready", *wanted}

    await sandbox.until_no(difference, f"other conditions than {wanted}")


async def test_a_real_probes_node_faults_become_conditions_events_and_fences(sandbox):
    policy = {"probe": {"blindAfter": "2s", "fenceWhenBlind": True}}
    sandbox.set_policy(policy)
    node = await sandbox.add_node(count=2)
    controller = await sandbox.start_controller()
    await sandbox.start_probe(node)
    await until_sights(sandbox, node, ["reading"] * 2)

    node.machine.inject(0, "sxid-trunk")
    await until_conditions(sandbox, node, "GPUFabricFailed")
    await sandbox.until(lambda: sandbox.events("GPUFabricFailed"), "the Event")
    assert not (await sandbox.events("GPUProbeBlind") or await sandbox.rules())
    assert await controller.metric("gpuwarden_faulty_nodes", fault="switch-failed") == 1
    controller.set_policy(policy | {"mode": "observe"})
    await until_conditions(sandbox, node)
    controller.set_policy(policy)
    await until_conditions(sandbox, node, "GPUFabricFailed")

    node.machine.inject(0, "driver-unloaded")
    await until_conditions(sandbox, node, "GPUFabricFailed", "GPUProbeBlind")
    await until_taints(sandbox, {"gpu-0": FENCE, "gpu-1": FENCE})
    await node.reboot()
    await until_conditions(sandbox, node)
    await until_taints(sandbox, {})


async def test_a_gpu_that_only_the_slice_names_is_tainted(sandbox):
    sandbox.set_policy({"probe": {"timeout": "2s"}})
    node = await sandbox.add_node(count=2)
    node.machine.inject(1, "gpu-unresponsive")
    await sandbox.start_controller()
    await sandbox.start_probe(node)
    (hung,) = (gpu for gpu in node.machine.gpus() if gpu.minor == 1)
    with node.machine.kernel_log.open("a") as log:
        log.write(f"NVRM: Xid (PCI:{hung.pci[:-2]}): 119, pid=1\n")
    await until_taints(sandbox, {"gpu-1": BOTH})
