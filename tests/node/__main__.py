"""`make test-node`: sets a node up, and runs this folder's tests in its network."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from gpuwarden.errors import UserError
from gpuwarden_simulator.sandbox.plane.binaries import find_binaries
from gpuwarden_simulator.sandbox.processes import ProcessGroup
from tests.node import namespaces, supplies


def obstacle():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "it needs root on Linux"
    trial = ["unshare", "--user", "--map-root-user", "--mount", "--net", "true"]
    if subprocess.run(trial, capture_output=True).returncode:
        return "it needs user namespaces, which this machine doesn't allow"
    return None


async def main():
    await asyncio.gather(find_binaries(), supplies.install_programs())
    async with ProcessGroup() as processes:
        supplies.build_images(processes.directory)
        async with namespaces.create(processes) as node:
            command = [sys.executable, "-m", "pytest", "-m", "node and not long", *sys.argv[1:]]
            command += [f"--override-ini=testpaths={Path(__file__).parent}"]
            # It dies with this process, and takes its control plane along.
            tests = await asyncio.create_subprocess_exec(
                *node.in_network("setpriv", "--pdeathsig=KILL", *command),
                env=os.environ | node.environment(),
            )
            return await tests.wait()


if why := obstacle():
    print(f"The tests under a real kubelet were skipped: {why}.")
    sys.exit(0)
try:
    sys.exit(asyncio.run(main()))
except KeyboardInterrupt:
    sys.exit(130)
except (UserError, subprocess.CalledProcessError) as error:
    sys.exit(f"test-node: {error}")
