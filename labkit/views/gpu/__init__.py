"""Pictures of a launch on the SIMT GPU."""
