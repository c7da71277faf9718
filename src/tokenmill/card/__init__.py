"""Statistics, plots, the preview and the dataset card."""

from importlib import import_module


def preload() -> None:
    """Imports the card's libraries and compiles its template: work for a thread that is idle."""
    from tokenmill.card.templating import template

    import_module("tokenmill.card.writing")
    import_module("tokenmill.card.readme")
    template("card.md")
