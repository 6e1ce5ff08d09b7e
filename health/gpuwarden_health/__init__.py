"""The probe: reads the GPUs of one node and publishes its GPUReport."""
