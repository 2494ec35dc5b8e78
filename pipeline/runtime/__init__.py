"""Where work runs. Nothing here changes what is computed."""
