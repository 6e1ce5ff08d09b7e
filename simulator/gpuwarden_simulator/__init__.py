"""Simulated GPUs on a real Kubernetes control plane."""
