"""The Kubernetes control plane: its programs, keys and accounts."""
