"""The sizes past which input is refused. `docs/limits.md` gives the reasons."""

MIB = 1 << 20
GIB = 1 << 30

PRE_TOKEN_BYTES = 256 * MIB
ROW_BYTES = 256 * MIB
VOCAB_SIZE = 2_000_000
TOKENIZER_FILE_BYTES = 8 * GIB
RECIPE_BYTES = 16 * MIB
MANIFEST_BYTES = 1 * GIB
NESTING = 100
SHARDS = 9_000
THREADS = 1_024
