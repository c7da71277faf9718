"""Reading from the Hugging Face Hub. This imports the Hub's client: import it only when needed."""

from tokenmill.hub.reading import model_file, open_dataset

__all__ = ["model_file", "open_dataset"]
