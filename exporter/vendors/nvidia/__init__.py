"""NVIDIA's GPUs, through NVML and the kernel log."""
