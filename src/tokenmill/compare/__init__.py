"""`tokenmill diff` and `tokenmill show`: what tokenizers do, and where two differ."""
