"""What AMD and Intel share: reading a DRM driver through sysfs."""
