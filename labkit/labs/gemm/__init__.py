"""A matrix product in BANG C on the MLU370, in five steps."""
