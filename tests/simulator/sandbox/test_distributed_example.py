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


async def test_the_pods_of_the_pytorchjob_save_and_exit_with_a_code_that_it_retries(sandbox):
    """An Indexed Job stands in for Kubeflow's operator, which retries codes from 128."""
    replicas = yaml.safe_load((DISTRIBUTED / "pytorchjob.yaml").read_text())["spec"]
    master, worker = replicas["pytorchReplicaSpecs"].values()
    assert master | {"replicas": 3} == worker and worker["restartPolicy"] == "ExitCode"
    body = example_job()
    body["spec"]["template"] = worker["template"]
    worker["template"]["spec"]["restartPolicy"] = "Never"
    worker["template"]["metadata"]["finalizers"] = ["example.com/keep-the-exit-code"]
    node = await sandbox.add_node(count=4)
    await sandbox.start_controller()
    job = DistributedJob(sandbox)
    await job.start(grace=300, job=body)
    pods = await sandbox.until(job.working_pods, "four ranks")

    await node.report({0: ["thermal-critical"]})

    async def codes():
        statuses = [(await sandbox.workloads.pod(name))["status"] for name in pods]
        ends = [status["containerStatuses"][0]["state"].get("terminated") for status in statuses]
        return all(ends) and [end["exitCode"] for end in ends]

    assert await sandbox.until(codes, "every rank to exit") == [200] * 4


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
