import asyncio
import json

import pytest
from typer.testing import CliRunner

from gpuwarden.errors import UserError
from gpuwarden_controller.cli.main import app


@pytest.fixture
def gpuwarden(sandbox, monkeypatch):
    """Runs a command in this process, which saves a second of imports each time."""
    monkeypatch.setattr("gpuwarden_controller.cli.session.configure_logs", lambda: None)

    async def run(*arguments, kubeconfig=sandbox.kubeconfig, code=0):
        variables = {"KUBECONFIG": str(kubeconfig)}
        done = await asyncio.to_thread(CliRunner().invoke, app, arguments, env=variables)
        if isinstance(done.exception, UserError) and code == 2:
            return str(done.exception)
        assert done.exit_code == code, (done.output, done.exception)
        return json.loads(done.stdout) if "json" in arguments else done.output

    return run
