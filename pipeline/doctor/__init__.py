"""`layerscope doctor`: every device path on random models, against the CPU and the clock."""
