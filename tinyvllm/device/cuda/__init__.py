"""The GPU: CuPy for memory, launches and graphs, NVRTC to compile, cuBLAS to multiply."""
