"""Reads corpus files into sentences. Start at `sources.py`, which calls everything else."""
