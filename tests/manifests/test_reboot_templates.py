"""The shipped reboot commands. Their PATH holds only a stand-in, so they can reach nothing real."""

import subprocess
from pathlib import Path

import pytest
import yaml

from gpuwarden_controller.planning.records.nodes import CONDITIONS
from gpuwarden_simulator.sandbox.chart import MANIFESTS


@pytest.mark.parametrize(
    ("way", "program", "arguments"),
    [
        ("kured", "touch", "/sentinel/reboot-required"),
        ("direct", "nsenter", "--target 1 --mount -- systemctl reboot"),
    ],
)
def test_a_template_acts_only_in_the_boot_that_it_was_made_for(tmp_path, way, program, arguments):
    values = yaml.safe_load((MANIFESTS / "values" / f"reboot-{way}.yaml").read_text())
    (container,) = values["policy"]["repair"]["reboot"]["spec"]["containers"]
    (stand_in := tmp_path / program).write_text('#!/bin/sh\necho "$@"; exit 7\n')
    stand_in.chmod(0o755)
    script = container["command"][-1]
    assert script.splitlines()[-1].split()[0] == program, "the stand-in would not be what runs"

    def run(boot_id):
        variables = {"PATH": str(tmp_path), "BOOT_ID": boot_id}
        done = subprocess.run(["/bin/sh", "-c", script], env=variables, capture_output=True)
        return done.returncode, done.stdout.decode().strip()

    assert run("an earlier boot") == (0, "the node has rebooted already")
    assert run(Path("/proc/sys/kernel/random/boot_id").read_text().strip()) == (7, arguments)


def test_node_health_check_watches_the_condition_that_the_controller_sets():
    check = yaml.safe_load((MANIFESTS / "examples" / "node-health-check.yaml").read_text())
    assert [each["type"] for each in check["spec"]["unhealthyConditions"]] == [CONDITIONS["reboot"]]
