"""Looking at tokenizers and datasets: `stats`, `diff`, `show` and `find`."""
