"""The controller's HTTP server. Only `gpuwarden controller` imports it, as FastAPI loads slowly."""
