"""`make test-pytorch`: installs PyTorch for the node's pods, and runs this folder's tests there."""

import os
import runpy
import sys
from pathlib import Path

from tests.node.supplies import ROOT, run
from tests.pytorch.libraries import DIRECTORY, REQUIREMENTS

# Without root, tests.node says why it skips.
if os.geteuid() == 0 and not DIRECTORY.exists():
    print(f"Installing {', '.join(REQUIREMENTS)} into {DIRECTORY}", flush=True)
    partial = DIRECTORY.with_suffix(".partial")
    for_the_image = ("--python-version=3.11", "--only-binary=:all:", f"--target={partial}")
    run(ROOT / ".tools/bin/pip", "install", "--upgrade", *for_the_image, *REQUIREMENTS)
    partial.rename(DIRECTORY)
sys.argv += [str(Path(__file__).parent), "--capture=no"]
runpy.run_module("tests.node", run_name="__main__")
