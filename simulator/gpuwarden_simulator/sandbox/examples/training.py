"""Runs the example training Job, with a real process for its container."""

import re

import yaml

from gpuwarden.kube import kinds
from gpuwarden_simulator.sandbox.chart import MANIFESTS
from gpuwarden_simulator.sandbox.cluster import Sandbox

EXAMPLE = MANIFESTS / "examples" / "training"
_LABELS = {"app": "training"}


class Training:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.log = sandbox.run_locally(_LABELS).log

    async def start(self, grace: int, steps: int | None = None) -> None:
        """Applies the example as it is, but for its grace and its length."""
        client = self._sandbox.client
        bodies = yaml.safe_load_all(await self._sandbox.kubectl("kustomize", EXAMPLE))
        by_kind = {body["kind"]: body for body in bodies}
        template = by_kind["ResourceClaimTemplate"]
        template["apiVersion"] = f"resource.k8s.io/{await client.version_of(kinds.CLAIM_TEMPLATE)}"
        (request,) = template["spec"]["spec"]["devices"]["requests"]
        request["exactly"]["tolerations"][0]["tolerationSeconds"] = grace
        for variable in by_kind["Job"]["spec"]["template"]["spec"]["containers"][0]["env"]:
            if variable["name"] == "STEPS" and steps:
                variable["value"] = str(steps)
        by_kind["Job"] = by_kind.pop("Job")  # Last, so that its pod has nothing to wait for.
        await self._sandbox.kubectl("create", "-f-", stdin=yaml.dump_all(by_kind.values()))

    async def working_pod(self, besides: str = "") -> str | None:
        """The name of a pod that has finished a step."""
        query = {"labelSelector": "app=training"}
        pods = await self._sandbox.client.list_all(kinds.POD, "default", query)
        names = (pod["metadata"]["name"] for pod in pods)
        return next((name for name in names if name != besides and self.steps(name)), None)

    def steps(self, pod: str, verb: str = "finished") -> list[int]:
        """From the pod's log: the steps that it `finished` or `saved`."""
        return [int(step) for step in re.findall(rf"^{verb} step (\d+)\n", self.log(pod), re.M)]
