"""Intel's GPUs, through the sysfs files of i915 and xe."""
