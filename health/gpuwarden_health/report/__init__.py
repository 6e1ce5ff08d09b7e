"""Publishing, and what survives a restart."""
