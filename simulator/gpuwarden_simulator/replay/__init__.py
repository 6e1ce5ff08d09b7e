"""Runs a fault history through the probe's checks and the planner, on a virtual clock."""
