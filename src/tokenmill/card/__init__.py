"""Statistics, plots, the preview and the dataset card."""

from importlib import import_module


def preload() -> None:
    """Imports what the card needs, and compiles its template: work for a spare thread."""
    from tokenmill.card.templating import template

    import_module("tokenmill.card.writing")
    import_module("tokenmill.card.readme")
    template("card.md")
