"""What the commands say of a hold that has to wait, on a real control plane."""

import asyncio
import re

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.serving import serve


async def test_a_preview_says_who_waits_and_who_is_lost_and_then_status_and_explain_say_why(
    sandbox, node, gpuwarden
):
    await asyncio.gather(
        sandbox.start_controller(),
        sandbox.run_pod("notebook"),
        serve(sandbox.client, "web"),
        serve(
            sandbox.client,
            "db",
            2,
            stateful=True,
            budget={"maxUnavailable": 1},
            spec={"podManagementPolicy": "Parallel"},
        ),
    )

    async def allows_one():
        budget = await sandbox.client.get(kinds.DISRUPTION_BUDGET, "db", "default")
        return budget["status"]["disruptionsAllowed"] == 1

    await sandbox.until(allows_one, "the budget's count")
    taint = ("taint", "node-1", "-m", "BIOS", "-y")

    said = await gpuwarden(*taint, "--dry-run")
    assert "Nothing will recreate 1 pod" in said
    assert re.search(r"notebook +goes at .*; nothing will recreate it", said)
    assert re.search(r"web-\S+ +goes, but waits for its replacement to be ready", said)
    assert said.count("goes, but waits for PodDisruptionBudget default/db") == 1
    later = await gpuwarden(*taint, "--dry-run", "--start=3h", "-o", "json")
    assert (len(later["pods"]), later["staying"]) == (4, [])
    assert later["pods"][-1]["waiting"] == "its replacement, which starts with the hold"
    assert "waits" not in await gpuwarden(*taint, "--dry-run", "--force")
    operator = await sandbox.token("bob", roles=["gpuwarden-operator"])
    blind = await gpuwarden(*taint, "--dry-run", kubeconfig=sandbox.kubeconfig_for(operator))
    assert "4 pods can't be read" in blind

    await gpuwarden(*taint)

    async def says(words, *command):
        return re.search(words, await gpuwarden(*command))

    for words, *command in (
        (r"db-\d +node-1/gpu-\d .* waits for PodDisruptionBudget default/db", "status"),
        (r"waiting +its move waits for PodDisruptionBudget", "explain", "sts/db"),
        (r"fences are why: .* node-1/gpu-\d \(maintenance\)", "explain", "deploy/web"),
    ):
        await sandbox.until(lambda: says(words, *command), words)  # noqa: B023

    await gpuwarden(*taint, "--force", "--wait")
    (hold,) = await sandbox.client.list_all(kinds.MAINTENANCE)
    assert hold["spec"]["force"] is True
