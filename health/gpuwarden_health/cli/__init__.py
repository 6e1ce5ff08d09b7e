"""The `gpuwarden-probe` command."""
