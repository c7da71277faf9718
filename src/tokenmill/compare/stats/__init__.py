"""`tokenmill stats`: comparing vocabulary sizes and tokenizers, and exploring their merges."""
