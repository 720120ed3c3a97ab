"""The kernel languages."""
