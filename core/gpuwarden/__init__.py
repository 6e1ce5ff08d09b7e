"""What the probe, the controller and the simulator share."""
