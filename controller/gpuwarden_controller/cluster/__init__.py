"""Kubernetes objects parsed into facts, with their caches and indexes."""
