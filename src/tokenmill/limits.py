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
ARCHIVE_DEPTH = 3
SHARDS = 9_000
SPLITS = 100
EPOCHS = 1_000
THREADS = 1_024
HUB_FILE_BYTES = 500 * 10**9
TOKENIZER_SETTINGS_BYTES = 16 * MIB
SPECIAL_TOKEN_BYTES = 1_024
# No longer document is held out by its hash. That decides the released arrays, so it never changes.
WHOLE_DOCUMENT_BYTES = 4 * MIB
SHORTEST_PACKED_ROW, LONGEST_PACKED_ROW = 3, 1 << 21
PACKED_SEGMENTS = 4 * 10**9
