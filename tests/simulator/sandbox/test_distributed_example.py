"""manifests/examples/distributed on the real Job controller. tests/pytorch runs its train.py."""

import yaml

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.examples.jobs import (
    DISTRIBUTED,
    NAME,
    DistributedJob,
    example_job,
)
from gpuwarden_simulator.sandbox.names import GpuName

(JOBSET,) = yaml.safe_load_all((DISTRIBUTED / "jobset.yaml").read_text())
(WORKERS,) = JOBSET["spec"]["replicatedJobs"]


def test_the_jobset_has_the_same_pods_as_the_indexed_job():
    pods = yaml.dump(WORKERS["template"]["spec"]["template"])
    indexed = example_job()["spec"]["template"]
    del indexed["spec"]["subdomain"]
    assert pods.replace(f"{NAME}-{WORKERS['name']}-0-0.", f"{NAME}-0.") == yaml.dump(indexed)


async def test_a_job_of_the_jobset_saves_and_fails_for_the_reason_that_spends_no_restart(sandbox):
    node = await sandbox.add_node(count=4)
    await sandbox.start_controller()
    job = DistributedJob(sandbox)
    await job.start(grace=300, job=example_job() | WORKERS["template"])
    pods = await sandbox.until(job.working_pods, "four ranks")
    (place,) = await sandbox.workloads.devices_of(pods[2])

    await node.report({GpuName.parse(place).minor: ["thermal-critical"]})

    async def failure():
        status = (await sandbox.client.get(kinds.JOB, NAME, "default"))["status"]
        return [c["reason"] for c in status.get("conditions", ()) if c["type"] == "Failed"]

    (rule,) = JOBSET["spec"]["failurePolicy"]["rules"]
    assert await sandbox.until(failure, "the Job to fail") == rule["onJobFailureReasons"]
    saved = int(next(sandbox.directory.rglob("ddp-checkpoints/step")).read_text())
    assert [job.steps(pod)[-1] for pod in pods] == [saved] * 4
