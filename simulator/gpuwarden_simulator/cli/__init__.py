"""The `gpuwarden-sim` command."""
