"""A tokenizer as data, its files, and the coder. It knows no corpus."""
