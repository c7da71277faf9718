"""The card's sections. Each takes the `Facts`, and yields blocks of Markdown."""
