"""What the labs for the SIMT GPU share."""
