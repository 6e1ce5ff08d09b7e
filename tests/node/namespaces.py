"""The node's own user, mount, network, PID, UTS and IPC namespaces.

Its root is an unprivileged user of this machine, so the kubelet can change no sysctl or cgroup. Its
network has no route out. When its first process ends, so does every other, with all their mounts.
"""

import os
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpuwarden_simulator.sandbox.waiting import until
from tests.node.supplies import DEBIAN, PROGRAMS

ROOT_ID = 100_000
API_ADDRESS = "10.96.0.1"
"""The first service address. Holding it on the bridge does the work of kube-proxy."""
GATEWAY = "10.244.0.1"
_VARIABLE = "GPUWARDEN_TEST_NODE"
_PATH = f"PATH={PROGRAMS}:{DEBIAN}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_INIT = f"""
set -e
for path in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $path; done
mount --make-rshared /
ip link set lo up
ip link add cni0 type bridge
ip address add {GATEWAY}/24 dev cni0
ip address add {API_ADDRESS}/32 dev cni0
ip link set cni0 up
touch ready
sleep infinity & wait  # The shell reaps the orphans that containerd leaves.
"""


@dataclass(frozen=True)
class Namespaces:
    init: int
    directory: Path
    """Has the same path inside and out, and belongs to the node's root."""

    @classmethod
    def inherited(cls):
        init, _, directory = os.environ[_VARIABLE].partition(":")
        return cls(int(init), Path(directory))

    def environment(self):
        return {_VARIABLE: f"{self.init}:{self.directory}"}

    def in_network(self, *command):
        return ["nsenter", f"--target={self.init}", "--net", *command]

    def inside(self, *command):
        spaces = ("--user", "--mount", "--net", "--pid", "--uts", "--ipc")
        return ["nsenter", f"--target={self.init}", *spaces, "env", "-i", _PATH, *command]


def give_to_node(directory):
    for path in (directory, *directory.rglob("*")):
        with suppress(FileNotFoundError):
            os.chown(path, ROOT_ID, ROOT_ID, follow_symlinks=False)


@asynccontextmanager
async def create(processes):
    directory = processes.directory
    log = directory / "init.log"
    give_to_node(directory)
    owner = await processes.start(["unshare", "--user", "--net", "sleep", "infinity"], log)
    maps = [Path(f"/proc/{owner.pid}/{kind}_map") for kind in ("uid", "gid")]
    await until(lambda: not maps[0].read_text(), "a user namespace")
    for path in maps:
        path.write_text(f"0 {ROOT_ID} 65536")
    command = ["nsenter", f"--target={owner.pid}", "--user", "--net", "env", "-i", _PATH, "unshare"]
    command += ["--mount", "--pid", "--uts", "--ipc", "--mount-proc", "--kill-child"]
    parent = await processes.start([*command, "bash", "-c", _INIT], log)
    await until(lambda: (directory / "ready").exists() or not parent.running, "the namespaces")
    assert parent.running, parent.tail(5)
    (init,) = psutil.Process(parent.pid).children()
    try:
        yield Namespaces(init.pid, directory)
    finally:
        # Its parent hears of its end only once every process in the namespace has gone.
        init.kill()
        await parent.wait()
