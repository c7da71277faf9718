"""Recipes, the plan and its steps, the workspace, and publishing."""
