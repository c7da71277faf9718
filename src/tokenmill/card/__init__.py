"""Statistics, plots, the preview and the dataset card."""

from importlib import import_module


def preload_arrays() -> None:
    """Imports NumPy and Arrow, which the statistics need: work for a spare thread."""
    import_module("numpy")
    import_module("pyarrow")


def preload() -> None:
    """Likewise all the rest, and compiles the card's template."""
    from tokenmill.card.templating import template

    import_module("tokenmill.card.writing")
    import_module("tokenmill.card.readme")
    template("card.md")
