"""The flags of every command that starts a control plane."""

from pathlib import Path
from typing import Annotated

from gpuwarden.runtime.commands import flag

Kubernetes = Annotated[str, flag("kubernetes", "The pinned version to install: 1.33 or 1.34.")]
KubeBin = Annotated[
    Path | None, flag("kube-bin", "A directory with your own kube-apiserver and its companions.")
]
