"""Imports kubernetes-asyncio without its generated APIs and models.

Its packages import all of them, which takes over a third of the probe's memory on every node. The
probe uses only its credentials and its connection pool.
"""

import importlib
import importlib.util
import sys

_PACKAGE = "kubernetes_asyncio"
_EXPORTS = {"Configuration": "configuration", "ApiClient": "api_client"}


def import_kubernetes() -> None:
    """Call it before anything else imports the library; afterwards it does nothing."""
    if _PACKAGE in sys.modules:
        return
    try:
        for name in (_PACKAGE, f"{_PACKAGE}.client", f"{_PACKAGE}.client.models"):
            spec = importlib.util.find_spec(name)
            if spec is None:
                raise ImportError(name)
            sys.modules[name] = importlib.util.module_from_spec(spec)
        for name, module in _EXPORTS.items():
            value = getattr(importlib.import_module(f"{_PACKAGE}.client.{module}"), name)
            setattr(sys.modules[f"{_PACKAGE}.client"], name, value)
        importlib.import_module(f"{_PACKAGE}.config")
    except (ImportError, AttributeError):
        # Another version is laid out differently: let it load in the usual way.
        for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
            del sys.modules[name]
