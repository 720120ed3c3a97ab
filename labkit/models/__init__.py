"""The networks that the labs run: their graphs, their data, and how their results are scored."""
