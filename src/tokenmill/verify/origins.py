"""The checks of an array's origins. A shuffled array's are also tied to its documents' hashes."""

from bisect import bisect_left
from itertools import accumulate

import numpy as np

from tokenmill.errors import VerificationError
from tokenmill.tokenized.origins import ROW_BITS, Origins
from tokenmill.verify.stored import StoredArray


def check_origins(array: StoredArray, origins: Origins, files: int) -> None:
    """`files` is the number of files that its documents may come from."""
    record = array.record
    if origins.runs.id_bytes != 8 or len(origins.runs) % 2:
        raise VerificationError(f"{record.origins} does not hold pairs of uint64")
    if origins.digest() != record.origins_hash:
        raise VerificationError(f"{record.origins} does not have the hash that the manifest lists")
    last = -1
    for runs in origins.each_run():
        documents = np.append(last, runs[:, 0].astype(np.int64))
        is_ordered = (np.diff(documents) > 0).all() and (last >= 0 or not documents[1])
        last = int(documents[-1])
        if not is_ordered or last >= record.documents or runs[:, 1].max() >> ROW_BITS >= files:
            raise VerificationError(
                f"{record.origins} names a document or a file that is not there"
            )
    if last < 0:
        raise VerificationError(f"{record.origins} is empty")
    if not record.shuffle:
        _check_sources(array, origins)


def _check_sources(array: StoredArray, origins: Origins) -> None:
    """The first and the last document of each source's text must be in one of its files."""
    record = array.record
    first_files = list(accumulate((source.files for source in record.sources), initial=0))

    bounds = [*map(array.offsets.first_at_least, array.source_starts), len(array.offsets) - 1]
    for position, first, stop in zip(array.source_starts, bounds, bounds[1:], strict=False):
        source = record.stretches[bisect_left(array.stretch_starts, position)].source
        for document in {first, stop - 1} if first < stop else ():
            file = int(origins.codes(document, document + 1)[0]) >> ROW_BITS
            if not first_files[source] <= file < first_files[source + 1]:
                raise VerificationError(
                    f"{record.origins}: document {document:,} holds text of "
                    f"{record.sources[source].name}, but has another origin"
                )
