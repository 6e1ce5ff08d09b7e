"""Each callback in its real library, with two ranks. The GPU of rank 1 goes bad."""

import pytest

from tests.pytorch.runs import SCRIPTS, Run

pytestmark = [pytest.mark.node, pytest.mark.timeout(900)]

STEPS = 120


@pytest.mark.parametrize("script", ["with_lightning.py", "with_trainer.py"])
@pytest.mark.parametrize("fault", ["thermal-critical", "reset-pending"])
async def test_a_callback_leaves_the_gpu_and_loses_no_step(cluster, script, fault):
    run = Run(cluster, ranks=2)
    await run.start(SCRIPTS / script, steps=STEPS)
    await run.until_step(5)
    gpu = await run.gpu(1)

    cluster.node.machine.inject(gpu, fault)

    await run.until(lambda: "gpuwarden: the checkpoint is saved" in run.log(), "a checkpoint")
    left_after = run.steps()[-1]
    await run.until_step(left_after + 1)
    assert gpu not in [await run.gpu(0), await run.gpu(1)]
    await run.finish()
    assert run.steps(0) == run.steps(1) == list(range(1, STEPS + 1))
    assert run.retries_spent == 0
    # A GPU that is only fenced is left at the job's own checkpoint, which is at step 80.
    assert (left_after >= 80) == (fault == "reset-pending")
