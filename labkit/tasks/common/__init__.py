"""What every lab shares, whichever machine it is for."""
