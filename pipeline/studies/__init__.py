"""Ready params files, and the making of a study from one."""
