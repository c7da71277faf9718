"""A built dataset: its manifest, opening it, and drawing batches from it."""
