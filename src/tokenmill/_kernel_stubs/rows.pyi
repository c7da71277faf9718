from tokenmill._kernel_stubs.buffers import Buffer

class BadRow(Exception):
    """Its message is the row's offset."""

def json_rows(
    lines: Buffer, column: bytes, deepest: int, folds_crlf: bool, /
) -> tuple[bytes, bytes]:
    """One column's text from JSON Lines, and each row's end in it (uint64)."""
