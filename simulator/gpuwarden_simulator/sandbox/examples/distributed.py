"""Runs the example of a distributed job."""

import re
import sys
from pathlib import Path

import yaml

import gpuwarden_job
from gpuwarden.kube import kinds
from gpuwarden.resources.base import Json
from gpuwarden_simulator.sandbox.chart import MANIFESTS
from gpuwarden_simulator.sandbox.cluster import Sandbox
from gpuwarden_simulator.sandbox.examples import rank

EXAMPLE = MANIFESTS / "examples" / "distributed"
NAME = "ddp"
_LABEL = "batch.kubernetes.io/job-name"
_INDEX = "batch.kubernetes.io/job-completion-index"


def example_job() -> Json:
    _service, job = yaml.safe_load_all((EXAMPLE / "indexed-job.yaml").read_text())
    return dict(job)


def finished_steps(log: str) -> list[int]:
    return [int(step) for step in re.findall(r"finished step (\d+)\n", log)]


async def create(sandbox: Sandbox, job: Json, script: Path, grace: int, steps: int) -> None:
    """Applies the example with `script` as its train.py, and this grace and length."""
    template, volume = yaml.safe_load_all((EXAMPLE / "resources.yaml").read_text())
    version = await sandbox.client.version_of(kinds.CLAIM_TEMPLATE)
    template["apiVersion"] = f"resource.k8s.io/{version}"
    (request,) = template["spec"]["spec"]["devices"]["requests"]
    request["exactly"]["tolerations"][0]["tolerationSeconds"] = grace
    for variable in job["spec"]["template"]["spec"]["containers"][0]["env"]:
        if variable["name"] == "STEPS":
            variable["value"] = str(steps)
    code = {"train.py": script, "gpuwarden_job.py": Path(gpuwarden_job.__file__)}
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"{NAME}-code"}}
    config["data"] = {name: path.read_text() for name, path in code.items()}
    await sandbox.kubectl("create", "-f-", stdin=yaml.dump_all([template, volume, config, job]))


async def running_ranks(sandbox: Sandbox) -> dict[int, Json]:
    pods = await sandbox.client.list_all(
        kinds.POD, "default", {"labelSelector": f"{_LABEL}={NAME}"}
    )
    running = (pod for pod in pods if pod["status"]["phase"] == "Running")
    return {int(pod["metadata"]["annotations"][_INDEX]): pod for pod in running}


class DistributedJob:
    """Each pod is a real process with the real gpuwarden_job, and rank.py in place of PyTorch."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.log = sandbox.run_locally({_LABEL: NAME}).log

    async def start(self, grace: int, steps: int = 3000, job: Json | None = None) -> None:
        job = job or example_job()
        job["spec"]["template"]["spec"]["containers"][0]["args"] = [
            sys.executable,
            "/code/train.py",
        ]
        await create(self._sandbox, job, Path(rank.__file__), grace, steps)

    async def working_pods(self) -> list[str] | None:
        """By rank, once each has finished a step."""
        ranks = await running_ranks(self._sandbox)
        names = [ranks[index]["metadata"]["name"] for index in sorted(ranks)]
        return names if len(names) == rank.RANKS and all(map(self.steps, names)) else None

    def steps(self, pod: str) -> list[int]:
        return finished_steps(self.log(pod))

    async def retries_spent(self) -> int:
        job = await self._sandbox.client.get(kinds.JOB, NAME, "default") or {}
        return int(job["status"].get("failed", 0))
