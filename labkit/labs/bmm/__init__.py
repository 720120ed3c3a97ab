"""BERT's BatchMatMulV2, on each machine."""
