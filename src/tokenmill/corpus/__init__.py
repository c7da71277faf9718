"""Sources as one corpus of documents, and the choice of each document's split."""
