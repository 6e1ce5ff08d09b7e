"""Kubernetes access: raw JSON over kubernetes-asyncio, with deadlines."""
