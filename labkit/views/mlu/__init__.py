"""Pictures of a launch on the MLU."""
