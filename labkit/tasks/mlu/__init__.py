"""What the MLU labs share."""
