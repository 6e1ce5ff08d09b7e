"""Real PyTorch on the CPU, in the example's pods, under the real kubelet of tests/node."""

from tests.node.conftest import cluster, shared_cluster

__all__ = ["cluster", "shared_cluster"]
