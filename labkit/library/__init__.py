"""Ready-made kernels, which the further labs run and measure."""
