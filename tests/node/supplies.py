"""The node's programs and images. They come from conda-forge and Debian, and from no registry."""

import os
import shutil
import ssl
import subprocess
import tempfile
from pathlib import Path

from gpuwarden.names import digest
from gpuwarden.version import VERSION
from gpuwarden_simulator.sandbox.plane.binaries import install_packages

ROOT = Path(__file__).parents[2]
# Not under root's home: the node's own root is an unprivileged user out here.
CACHE = Path("/var/cache/gpuwarden-node")
PROGRAMS = CACHE / "kubelet" / "bin"
DEBIAN = CACHE / "debian"
KUBELET = "1.34.3"

BASE_IMAGE = "docker.io/library/python:3.13-slim"
IMAGE = f"docker.io/library/gpuwarden:{VERSION}"
_BASE_PACKAGES = "python3,python3-venv,python-is-python3,ca-certificates,libstdc++6"
_BASE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_TRUST = "/etc/ssl/certs/ca-certificates.crt"


def run(*command, **options):
    """Quiet, unless it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    if done.returncode:
        print(done.stdout.decode(errors="replace")[-4000:])
    done.check_returncode()


async def install_programs():
    run(ROOT / ".ci/install", "buildah", "mmdebstrap", "ip=iproute2")
    specs = [f"kubernetes-node =={KUBELET}", "runc ==1.4.1"]
    await install_packages(PROGRAMS.parent, specs, ("kubelet", "runc"), KUBELET)
    _unpack("containerd", "containernetworking-plugins")


def _unpack(*packages):
    """Installed, containerd would collide with the one that Docker brings."""
    if DEBIAN.exists():
        return
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        run("apt-get", "update")
        run("apt-get", "download", *packages, cwd=scratch)
        for package in Path(scratch).glob("*.deb"):
            run("dpkg-deb", "--extract", package, f"{scratch}/files")
        Path(scratch, "files").rename(DEBIAN)


def _buildah(*arguments):
    # In a mount namespace of its own, as its storage driver leaves a mount behind.
    storage = (f"--root={CACHE}/images", f"--runroot={CACHE}/run", "--storage-driver=overlay")
    run("unshare", "--mount", "buildah", *storage, *arguments)


def build_images(into):
    """The project's Dockerfile, unchanged, on a stand-in for its base image."""
    base = CACHE / f"base-{digest(_BASE_PACKAGES)}.tar"
    if not base.exists():
        print("Building a base image from Debian's packages", flush=True)
        _build_base(base)
    print("Building the Dockerfile", flush=True)
    trust = f"--volume={ssl.get_default_verify_paths().cafile or _TRUST}:{_TRUST}:ro"
    _buildah("build", "--isolation=chroot", "--pull-never", "--layers", trust, f"-t={IMAGE}", ROOT)
    _buildah("push", IMAGE, f"docker-archive:{into}/gpuwarden.tar:{IMAGE}")
    shutil.copy(base, into)


def _build_base(archive):
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        run(
            *("mmdebstrap", "--mode=root", "--variant=essential", f"--include={_BASE_PACKAGES}"),
            *("bookworm", f"{scratch}/root.tar"),
            env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"},
        )
        # With this command it also serves as the image that holds a pod's namespaces open.
        Path(scratch, "Containerfile").write_text(
            f"FROM scratch\nADD root.tar /\nENV PATH={_BASE_PATH} SSL_CERT_FILE={_TRUST}\n"
            'CMD ["sleep", "infinity"]\n'
        )
        _buildah("build", "--isolation=chroot", f"-t={BASE_IMAGE}", scratch)
        _buildah("push", BASE_IMAGE, f"docker-archive:{scratch}/base.tar:{BASE_IMAGE}")
        Path(scratch, "base.tar").rename(archive)
