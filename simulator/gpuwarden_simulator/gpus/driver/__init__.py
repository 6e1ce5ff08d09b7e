"""A stand-in for libnvidia-ml.so.1. It runs inside the probe: standard library only."""
