"""The Hugging Face Hub. Each module imports its client, so import one only when it is needed."""
