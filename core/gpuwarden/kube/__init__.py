"""Kubernetes access: raw JSON, with deadlines."""
