"""Pictures of what the labs compute, drawn from plain arrays."""
