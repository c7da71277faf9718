"""What the kernel does with a block's documents equals the same done with a list of them."""

import os
import random
from array import array
from dataclasses import replace

import pytest

from tokenmill import _kernel
from tokenmill.sources.block import Block


@pytest.mark.parametrize("separator", [b"", b"<end>"])
@pytest.mark.parametrize("is_open", [False, True])
def test_taking_documents_and_giving_them_fates(separator, is_open):
    rng = random.Random(0)
    for count in (0, 1, 7, 5000):
        texts = [bytes(rng.choices(b"ab \n", k=rng.randrange(4))) for _ in range(count)]
        block = Block.of([text + separator for text in texts])
        texts += [b"open"] * is_open
        block = replace(block, text=block.text + b"open" * is_open, separator=separator, fates=b"")
        masks = [bytes(rng.random() < 0.4 for _ in texts) for _ in range(2)]
        block = block.with_fate(masks[0], 1).with_fate(masks[1], 2)
        fates = [1 if first else 2 * second for first, second in zip(*masks, strict=True)]
        assert list(block.fates) == fates
        for fate in range(3):
            taken = block.take(fate)
            assert taken.texts() == [t for t, f in zip(texts, fates, strict=True) if f == fate]
            assert list(taken.documents_by_row) == [each == fate for each in fates]
        assert list(_kernel.blank_documents(block)) == [not text.strip() for text in texts]


def test_reading_ranges_and_joining_them(tmp_path):
    rng = random.Random(0)
    contents = [rng.randbytes(300_000) for _ in range(5)]
    paths = [tmp_path / str(number) for number in range(5)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    names = list(map(os.fsencode, paths))
    offsets, sizes = (array("q", [0, *rng.sample(range(150_000), 4)]) for _ in range(2))
    parts = [data[at : at + size] for data, at, size in zip(contents, offsets, sizes, strict=True)]
    assert (
        _kernel.read_ranges(names, offsets, sizes) == _kernel.concatenate(parts) == b"".join(parts)
    )
    with pytest.raises(OSError, match=paths[0].name):
        _kernel.read_ranges(names[:1], array("q", [1]), array("q", [300_000]))
