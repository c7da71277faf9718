"""The name under which a `Tokenizer` that release 0.1 pickled finds its pre-tokenizer."""

from tokenmill.tokenizer.pretokenizers import PreTokenizer

Split = PreTokenizer
