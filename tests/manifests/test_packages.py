"""The wheel, a git URL and the Dockerfile's steps, each in a clean virtual environment."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuwarden.resources import crds

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools" / "bin" / "uv"
SOURCES = ("core", "health", "controller", "simulator", "manifests")
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if k not in ("PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV")
}

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def attempt(*command, cwd, **variables):
    environment = ENVIRONMENT | variables
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def run(*command, cwd, **variables):
    done = attempt(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(name, into):
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, into, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(ROOT / name, into)


def install(requirement, venv, pins):
    run(UV, "venv", "--python", sys.executable, venv, cwd=venv.parent)
    run(UV, "pip", "install", "--python", venv, "--constraint", pins, requirement, cwd=venv.parent)
    return venv / "bin" / "gpuwarden-sim"


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_a_wheel_and_a_git_url_both_run_the_demo_outside_the_checkout(tmp_path, binaries, way):
    source, pins = tmp_path / "source", tmp_path / "pins.txt"
    source.mkdir()
    for name in (*SOURCES, "pyproject.toml", "uv.lock", "README.md", "LICENSE"):
        copy(name, source / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *command, cwd=source)
    run(
        UV,
        "export",
        "--frozen",
        "--all-extras",
        "--no-emit-project",
        "--no-hashes",
        "-o",
        pins,
        cwd=source,
    )
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    url = wheel.as_uri() if way == "wheel" else f"git+{source.as_uri()}"
    program = install(f"gpuwarden[sim] @ {url}", tmp_path / "installed", pins)
    shutil.rmtree(source)

    text = run(program, "demo", cwd=tmp_path)

    assert "\x1b" not in text
    assert re.search(r"pool: node-42\n.*device: gpu-3\n.*effect: NoExecute\n", text, re.S)
    assert "the other seven keep running" in text
    assert "job-8 runs on gpu-3" in text
    assert "the Service never lacked an endpoint" in text
    assert "no step was lost" in text
    assert re.search(r"all four resumed .* no step lost, no retry spent", text)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The build stage's steps, with its /opt and /src moved into a scratch directory."""
    root = tmp_path_factory.mktemp("image")
    (root / "src").mkdir()
    (root / "bin").mkdir()
    (root / "bin" / "python").symlink_to(Path(sys.executable).resolve())
    variables = {"PATH": f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    stage = (ROOT / "Dockerfile").read_text().split("\nFROM ")[1]
    for line in filter(None, stage.replace("/opt/", f"{root}/opt/").splitlines()[1:]):
        instruction, rest = line.split(" ", 1)
        if instruction == "ENV":
            variables |= dict(pair.split("=") for pair in shlex.split(rest))
        elif instruction == "COPY":
            *names, target = rest.split()
            for name in names:
                copy(name, root / "src" / target)
        elif instruction == "RUN":
            run("sh", "-c", rest, cwd=root / "src", **variables)
        else:
            assert line == "WORKDIR /src"
    shutil.rmtree(root / "src")
    return root / "opt" / "gpuwarden" / "bin"


@pytest.mark.long
def test_the_dockerfiles_steps_install_both_daemons(image):
    assert run(image / "gpuwarden", "crds", cwd=image).strip() == crds.render().strip()
    assert "--namespace" in run(image / "gpuwarden", "controller", "--help", cwd=image, TERM="dumb")
    assert "--node" in run(image / "gpuwarden-probe", "run", "--help", cwd=image, TERM="dumb")


@pytest.mark.long
def test_without_the_sim_extra_the_simulator_says_what_to_install(image):
    done = attempt(image / "gpuwarden-sim", "demo", cwd=image)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "gpuwarden[sim]" in line
