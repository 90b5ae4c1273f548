"""AMD's GPUs, through amdgpu's sysfs files."""
