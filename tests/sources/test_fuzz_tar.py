"""Tar headers are read as `tarfile` reads them.

TOKENMILL_FUZZ multiplies the number of tries.
"""

import io
import os
import random
import tarfile

import pytest
from text_support import refused, tar

from tokenmill.errors import InputError
from tokenmill.sources.archives import tars
from tokenmill.sources.content import Archive

TRIES = 60 * int(os.environ.get("TOKENMILL_FUZZ", "1"))
FORMATS = tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT
OTHER_KINDS = tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE


def listed(data):
    entries = tars.members(Archive(bytes(data), None, "a.tar"))
    return [(name, member and (member.start, member.size)) for name, member in entries]


def some_archive(rng, format):
    is_ustar = format == tarfile.USTAR_FORMAT
    shared = {"comment": "all"} if format == tarfile.PAX_FORMAT else None
    with tarfile.open(None, "w", out := io.BytesIO(), format=format, pax_headers=shared) as archive:
        for _ in range(rng.randrange(1, 6)):
            longest = 25 if is_ustar else 90
            parts = ("".join(rng.choices("aé =\n9", k=rng.randrange(1, longest))) for _ in "abc")
            header = tarfile.TarInfo("/".join(parts))
            header.mtime = rng.choice([0, 1.5])
            if rng.random() < 0.3:
                header.type = rng.choice(OTHER_KINDS)
                header.linkname = "x" * rng.randrange(100 if is_ustar else 200)
            else:
                header.size = rng.choice([0, 1, 511, 512, 513])
            archive.addfile(header, io.BytesIO(rng.choice([b"\0", b"a"]) * header.size))
    return out.getvalue()


def with_checksum(header, signed=False):
    others = memoryview(bytes(header[:148] + b" " * 8 + header[156:512])).cast("Bb"[signed])
    return header[:148] + b"%06o\0 " % sum(others) + header[156:]


@pytest.mark.parametrize("format", FORMATS)
def test_the_members_are_those_that_tarfile_finds(format):
    rng = random.Random(format)
    for _ in range(TRIES):
        data = some_archive(rng, format)
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            expected = [
                (header.name, (header.offset_data, header.size) if header.isreg() else None)
                for header in archive
                if not header.isdir()
            ]
        assert listed(data) == expected


@pytest.mark.parametrize("format", FORMATS)
def test_any_header_with_a_right_checksum_gives_members_or_a_refusal(format):
    rng = random.Random(format)
    for _ in range(5 * TRIES):
        data = bytearray(some_archive(rng, format))
        at = rng.choice([156, 124, rng.randrange(124, 136), rng.randrange(512, 600)])
        data[at] = rng.choice(b"\0\x80\xff -7xLgS5")
        try:
            places = [place for _, place in listed(with_checksum(data)) if place]
        except InputError as error:
            assert error.message.startswith("a.tar")
        else:
            assert all(start + size <= len(data) for start, size in places)


def test_the_forms_of_huge_sizes_and_of_old_checksums():
    data = tar({"é": b"text"})
    binary = data[:124] + b"\x80" + (4).to_bytes(11) + data[136:]
    assert listed(with_checksum(binary)) == listed(with_checksum(data, True)) == [("é", (512, 4))]

    header = tarfile.TarInfo("a")
    header.pax_headers = {"size": "4"}
    assert listed(header.tobuf() + data[512:]) == [("a", (1536, 4))]
    header.pax_headers = {"GNU.sparse.major": "1"}
    assert "sparse" in refused(listed, header.tobuf() + bytes(1024))
    header.pax_headers = {"comment": "long" * 2**18}
    assert "a header of" in refused(listed, header.tobuf() + bytes(1024))
