"""The SIMT GPU: its language, its compiler's back end, its engine and its runtime."""
