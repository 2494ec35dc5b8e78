"""One thin runner a DVC stage."""
