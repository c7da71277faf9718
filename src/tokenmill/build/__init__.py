"""Recipes, the pipeline, reuse of finished steps, and publishing."""
