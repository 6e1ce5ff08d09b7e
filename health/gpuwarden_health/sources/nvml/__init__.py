"""The child process that calls NVML. It imports little: a node may run several."""
