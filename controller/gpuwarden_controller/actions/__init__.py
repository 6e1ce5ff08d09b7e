"""What people change: holds and releases. The HTTP API and the commands both call this."""
