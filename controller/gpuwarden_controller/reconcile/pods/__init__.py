"""All that the leader does to pods."""
