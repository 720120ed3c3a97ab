"""YOLOv3's non-maximum suppression, on each machine."""
