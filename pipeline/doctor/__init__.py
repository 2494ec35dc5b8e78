"""`layerscope doctor` runs each kind of work on random models, to check a device and time it."""
