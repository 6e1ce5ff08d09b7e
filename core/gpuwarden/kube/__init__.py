"""Kubernetes access: raw JSON over aiohttp, with deadlines."""
