"""NVML. Only worker processes call it, and they import little: a node may run several."""
