"""The operator's commands. They work through the kubeconfig, with or without a controller."""
