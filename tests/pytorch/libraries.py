"""The libraries that the pods mount. They are too large for uv.lock and the project's .venv."""

from gpuwarden.names import digest
from tests.node.supplies import CACHE

REQUIREMENTS = ("torch==2.13.0", "lightning==2.6.6", "transformers==5.27.1", "accelerate==1.16.0")
DIRECTORY = CACHE / f"pytorch-{digest(*REQUIREMENTS)}"
