"""Pictures of arrays, boxes and graphs, which any lab can use."""
