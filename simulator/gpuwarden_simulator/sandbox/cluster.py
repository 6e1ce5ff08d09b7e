"""The sandbox as tests, scenarios and the demo use it."""

import asyncio
import itertools
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path

from gpuwarden.kube import kinds
from gpuwarden.resources.base import Json
from gpuwarden.resources.quarantine import GPUQuarantine
from gpuwarden.resources.report import GPUReport
from gpuwarden_simulator.gpus import Machine
from gpuwarden_simulator.sandbox import accounts, cleaning, slices, waiting
from gpuwarden_simulator.sandbox.binaries import Binaries
from gpuwarden_simulator.sandbox.control_plane import ControlPlane, control_plane
from gpuwarden_simulator.sandbox.daemons import Daemon, PolicySource, write_policy
from gpuwarden_simulator.sandbox.kubelet import Kubelet
from gpuwarden_simulator.sandbox.nodes import Node, node_object
from gpuwarden_simulator.sandbox.processes import ProcessGroup, free_port
from gpuwarden_simulator.sandbox.waiting import NotSeen
from gpuwarden_simulator.sandbox.workloads import Workloads

NAMESPACE = "gpuwarden"
REPAIR_NAMESPACE = "gpuwarden-repair"


class Sandbox:
    until = staticmethod(waiting.until)
    until_no = staticmethod(waiting.until_no)
    stays = staticmethod(waiting.stays)

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.client = plane.client
        self.kubeconfig = plane.kubeconfig
        self.directory = plane.directory / "work"
        self.policy_file = self.directory / "policy.yaml"
        self.kubelet = Kubelet(self.client)
        self.workloads = Workloads(self.client)
        self.run_pod = self.workloads.run_pod
        self.nodes: dict[str, Node] = {}
        self.daemons: list[Daemon] = []
        self._numbers = itertools.count(1)
        self._begin()

    def _begin(self) -> None:
        self.directory.mkdir(exist_ok=True)
        self.set_policy({})

    async def clean(self) -> None:
        """Back to an empty cluster with no daemon."""
        await asyncio.gather(*(daemon.discard() for daemon in self.daemons))
        if "kube-apiserver" not in self.plane.components:
            await self.plane.start_api_server()
        await cleaning.empty(self.client)
        await self.kubelet.forget()
        self.daemons.clear()
        self.nodes.clear()
        shutil.rmtree(self.directory, ignore_errors=True)
        self._begin()

    def set_policy(self, policy: PolicySource) -> None:
        """For every daemon, running or not yet started, that wasn't given its own."""
        write_policy(self.policy_file, policy)

    async def add_node(
        self,
        name: str = "node-1",
        count: int = 8,
        profile: str = "h100",
        *,
        layout: slices.Layout | None = None,
        labels: Mapping[str, str] = {},
        machine: Machine | None = None,
    ) -> Node:
        """A `machine` of your own, such as a recorded one, stands in for `count` and `profile`."""
        directory = self.directory / "nodes" / name
        directory.mkdir(parents=True, exist_ok=True)
        machine = machine or Machine.create(directory, name, profile, count)
        node = self.nodes[name] = Node(self.client, name, machine, layout or slices.Layout())
        await self.client.create(kinds.NODE, node_object(name, labels))
        await node.publish()
        return node

    async def start_controller(
        self,
        *flags: str,
        policy: PolicySource | None = None,
        server: str | None = None,
        repair: bool = False,
        wait: bool = True,
        forked: bool = True,
    ) -> Daemon:
        command = ["gpuwarden_controller", "controller", f"--namespace={NAMESPACE}"]
        if repair:
            command += [f"--repair-namespace={REPAIR_NAMESPACE}", "--repair-image=gpuwarden"]
        name = f"controller-{next(self._numbers)}"
        daemon = self._daemon(name, command, flags, policy, self.plane.token, server, {}, forked)
        return await self._launch(daemon, wait)

    async def start_probe(
        self,
        node: Node,
        *flags: str,
        policy: PolicySource | None = None,
        server: str | None = None,
        wait: bool = True,
        forked: bool = True,
    ) -> Daemon:
        """With `wait`, it has also written its first report: faults from now on are watched."""
        state = self.directory / "probe-state" / node.name
        state.mkdir(parents=True, exist_ok=True)
        command = ["gpuwarden_health", "run", f"--node={node.name}", f"--state-dir={state}"]
        command += node.machine.probe_arguments()
        name = f"probe-{node.name[:100]}-{next(self._numbers)}"
        environment = node.machine.environment()
        daemon = self._daemon(
            name, command, flags, policy, self.plane.token, server, environment, forked
        )
        await self._launch(daemon, wait)

        async def reported() -> bool:
            report = await self.report(node)
            return bool(report and report.status)

        if wait:
            await self.until(reported, f"the first report of {node.name}")
        return daemon

    def _daemon(
        self,
        name: str,
        command: Sequence[str],
        flags: Sequence[str],
        policy: PolicySource | None,
        token: str,
        server: str | None,
        environment: Mapping[str, str],
        forked: bool,
    ) -> Daemon:
        directory = self.directory / name
        directory.mkdir()
        policy_file = self.policy_file if policy is None else directory / "policy.yaml"
        if policy is not None:
            write_policy(policy_file, policy)
        kubeconfig = self.plane.write_kubeconfig(directory / "kubeconfig", token, server, NAMESPACE)
        address = f"127.0.0.1:{free_port()}"
        command = [*command, f"--policy={policy_file}", f"--listen={address}", *flags]
        secure = any(flag.startswith("--tls-cert") for flag in command)
        url = f"{'https' if secure else 'http'}://{address}"
        environment = {**environment, "KUBECONFIG": str(kubeconfig)}
        return Daemon(self.plane, name, url, directory, policy_file, command, environment, forked)

    async def _launch(self, daemon: Daemon, wait: bool) -> Daemon:
        await daemon.start(wait=False)
        self.daemons.append(daemon)
        if wait:
            await daemon.until_ready()
        return daemon

    async def token(
        self,
        name: str,
        rules: Sequence[Json] = (),
        roles: Sequence[str] = (),
        namespace: str = "default",
    ) -> str:
        """Of a made-up service account with these RBAC rules and ClusterRoles."""
        return await accounts.made_up_account(self.client, name, namespace, rules, roles)

    def kubeconfig_for(self, token: str, server: str | None = None) -> Path:
        path = self.directory / f"kubeconfig-{next(self._numbers)}"
        return self.plane.write_kubeconfig(path, token, server)

    async def run(
        self, program: str, *arguments: str | Path, stdin: str = "", kubeconfig: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl, helm, or `python -m program`, against this cluster."""
        binaries = self.plane.binaries
        command = (
            [binaries[program]] if program in binaries.paths else [sys.executable, "-m", program]
        )
        home = self.plane.directory / "tools"
        environment = {
            "KUBECONFIG": str(kubeconfig or self.kubeconfig),
            "KUBERC": "off",
            **dict.fromkeys(("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME"), str(home)),
        }
        return await self.plane.processes.run([*command, *arguments], environment, stdin)

    async def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        """Its output. Raises if it fails."""
        done = await self.run("kubectl", *arguments, stdin=stdin)
        if done.returncode:
            raise NotSeen(f"kubectl {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    async def rules(self, effect: str | None = None, device: str | None = None) -> list[Json]:
        return [
            rule
            for rule in await self.client.list_all(kinds.RULE)
            if effect in (None, rule["spec"]["taint"]["effect"])
            and device in (None, rule["spec"].get("deviceSelector", {}).get("device"))
        ]

    async def quarantine(self, uuid: str) -> GPUQuarantine | None:
        body = await self.client.get(kinds.QUARANTINE, uuid.lower())
        return GPUQuarantine.model_validate(body) if body else None

    async def report(self, node: Node) -> GPUReport | None:
        body = await self.client.get(kinds.REPORT, node.name)
        return GPUReport.model_validate(body) if body else None

    async def events(self, reason: str | None = None, about: str | None = None) -> list[Json]:
        """`about` is the name of the object."""
        return [
            event
            for event in await self.client.list_all(kinds.EVENT)
            if reason in (None, event.get("reason"))
            and about in (None, event["involvedObject"].get("name"))
        ]

    def deleted_at(self, pod: str, namespace: str = "default") -> datetime | None:
        return self.kubelet.deleted_at.get(f"{namespace}/{pod}")

    def log_tails(self, lines: int = 25) -> str:
        return "\n".join(
            f"--- {daemon.name}{'' if daemon.running else ' (not running)'}\n"
            + daemon.process.tail(lines)
            for daemon in self.daemons
        )


@asynccontextmanager
async def open_sandbox(
    binaries: Binaries,
    *,
    controllers: bool = True,
    kubelet: bool = True,
    install_crds: bool = True,
    taints: bool = True,
) -> AsyncIterator[Sandbox]:
    """Without `controllers` there is no scheduler or controller-manager."""
    async with ProcessGroup() as processes:
        await processes.warm_up()
        async with control_plane(
            binaries, processes, controllers=controllers, install_crds=install_crds, taints=taints
        ) as plane:
            sandbox = Sandbox(plane)
            for body in slices.device_classes(extended_resources=binaries.minor >= 34):
                await plane.client.create(kinds.DEVICE_CLASS, body)
            for name in (NAMESPACE, REPAIR_NAMESPACE):
                await plane.client.create(kinds.NAMESPACE, {"metadata": {"name": name}})
            playing = asyncio.create_task(sandbox.kubelet.run() if kubelet else asyncio.sleep(0))
            try:
                yield sandbox
            finally:
                playing.cancel()
                with suppress(asyncio.CancelledError):
                    await playing
