"""Arrays in, similarities out."""
