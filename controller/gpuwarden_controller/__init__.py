"""The controller, its HTTP API and the operator commands."""
