"""The CUDA kernels. Each .cu file has a Python launcher of the same name."""
