"""Statistics, plots, the preview and the dataset card."""
