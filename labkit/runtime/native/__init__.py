"""What the two engines share in order to run as native code."""
