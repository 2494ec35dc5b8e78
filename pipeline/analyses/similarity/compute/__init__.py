"""What the stage computes."""
