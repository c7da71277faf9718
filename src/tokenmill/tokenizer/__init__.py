"""Split patterns, training, the `Tokenizer`, and tokenizer files."""
