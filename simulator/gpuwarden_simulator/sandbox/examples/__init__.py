"""Runs the example Jobs in manifests/examples, with real processes for their containers."""
