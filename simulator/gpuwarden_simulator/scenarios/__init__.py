"""Scenario files: a fleet, things that happen to it, and what should follow."""
