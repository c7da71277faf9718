"""Other tools' tokenizer files, one module for each format: read exactly, or refused by name."""
