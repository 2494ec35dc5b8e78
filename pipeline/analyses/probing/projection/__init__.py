"""Test vectors on their first two principal components."""
