"""What the programs need to run: flags, logs and background tasks."""
