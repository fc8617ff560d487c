"""One differentiable renderer: gsplat on CUDA, Numba on the CPU."""
