import asyncio
import json

import pytest
import typer
from typer.testing import CliRunner

from gpuwarden_controller.cli.main import app
from gpuwarden_health.cli.main import app as probe
from gpuwarden_simulator.cli.main import app as simulator


@pytest.mark.parametrize(
    ("program", "without_a_cluster"), [(app, {"policy", "crds"}), (probe, {"check"})]
)
def test_every_command_that_uses_a_cluster_takes_kubectls_flags(program, without_a_cluster):
    for name, command in typer.main.get_command(program).commands.items():
        flags = {flag for option in command.params for flag in option.opts}
        assert ({"--context", "--kubeconfig"} <= flags) != (name in without_a_cluster), name


@pytest.mark.parametrize(
    ("program", "command"),
    [(app, "taint"), (app, "policy check"), (probe, "check"), (simulator, "up")],
)
def test_help_shows_no_value_after_a_switch(program, command):
    for arguments in (["--help"], [*command.split(), "--help"]):
        shown = CliRunner().invoke(program, arguments).output
        assert "--help" in shown and "bool" not in shown.lower()


async def test_the_flags_choose_the_cluster_and_a_question_names_it(sandbox, node, monkeypatch):
    monkeypatch.setattr("gpuwarden_controller.cli.session.configure_logs", lambda: None)
    config = json.loads(sandbox.kubeconfig.read_text())
    config["contexts"][0]["name"] = "staging"
    (file := sandbox.directory / "no-current-context").write_text(json.dumps(config))
    variables = {"KUBECONFIG": str(sandbox.directory / "absent")}

    for arguments in (
        ["taint", "node-1/gpu-0", "-m", "fan", f"--kubeconfig={file}", "--context=staging"],
        ["--context=x", f"--kubeconfig={file}", "release", "node-1/gpu-0", "--context=staging"],
    ):
        done = await asyncio.to_thread(CliRunner().invoke, app, arguments, "n\n", variables)
        assert done.exit_code == 1, done.exception
        named = f"Cluster sandbox (context staging, {sandbox.plane.url})"
        assert named in done.stderr.partition("[y/N]")[0]


@pytest.mark.parametrize("line", ["gpuwarden {} explain no", "gpuwarden explain {} no"])
async def test_completion_asks_the_cluster_that_the_flags_choose(sandbox, node, line):
    variables = {
        "KUBECONFIG": str(sandbox.directory / "absent"),
        "_GPUWARDEN_COMPLETE": "complete_bash",
        "COMP_WORDS": line.format(f"--kubeconfig={sandbox.kubeconfig}"),
        "COMP_CWORD": "3",
    }
    done = await asyncio.to_thread(CliRunner().invoke, app, env=variables, prog_name="gpuwarden")
    assert done.output.split() == ["node-1"]
