"""Conversations as training examples: the text that a chat template renders, and its targets."""
