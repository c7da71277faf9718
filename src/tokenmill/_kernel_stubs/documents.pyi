from tokenmill._kernel_stubs.buffers import Parts
from tokenmill._kernel_stubs.split import Splitter

def sample_documents(
    splitter: Splitter, block: Parts, salt: int, threshold: int, longest: int, skips_first: bool, /
) -> list[tuple[int, int]]:
    """The documents whose hash is below `threshold`, as ranges of bytes or of rows."""
