"""Counting pre-tokens, learning merges from the counts, and the public `Tokenizer`."""
