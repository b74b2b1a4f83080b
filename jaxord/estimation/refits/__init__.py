"""Further fits that reuse a fit's matrix and kernels."""
