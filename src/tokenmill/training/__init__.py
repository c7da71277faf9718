"""Counting pre-tokens, and learning merges from the counts."""
