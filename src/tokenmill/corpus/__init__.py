"""Which split each document goes to, decided on its text before any training."""
