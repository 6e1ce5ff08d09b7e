"""Measures the real controller process against a real API server with a made-up fleet."""
