"""NVIDIA's driver. Only `child` and what it imports ever call NVML."""
