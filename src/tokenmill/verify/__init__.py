"""Checks of a dataset against HF `tokenizers` and against its own manifest."""
