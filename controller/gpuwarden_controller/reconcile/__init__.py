"""The leader's work: take the Lease, queue what changed, and carry plans out."""
