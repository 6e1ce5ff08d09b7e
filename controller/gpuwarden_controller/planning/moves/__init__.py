"""For each pod: whether it goes, when, and what it is told. Nothing else evicts."""
