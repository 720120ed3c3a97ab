"""EAST's Split, three Subs and Concat as one operator, on each machine."""
