"""The table of each merge with its count, to hold a trainer of one's own against."""

from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer import saved_files
from tokenmill.tokenizer.display import readable
from tokenmill.training.trainer import TrainResult

_HEADER = b"merge\tcount\tleft\tright\tleft_hex\tright_hex\n"


def check_destination(path: Path, tokenizer_folder: Path, *, force: bool) -> None:
    taken = [tokenizer_folder, *(tokenizer_folder / name for name in saved_files.WRITERS)]
    if path.is_dir() or path.resolve() in map(Path.resolve, taken):
        raise InputError(f"{path} is a folder or the tokenizer's; give --merge-counts another name")
    if path.exists() and not force:
        with path.open("rb") as file:
            if not path.is_file() or file.read(len(_HEADER)) != _HEADER:
                raise InputError(
                    f"{path} exists, and tokenmill did not write it; choose another name or add "
                    "--force"
                )


def write(trained: TrainResult, path: Path) -> None:
    """An extended tokenizer's old merges have no counts, and are left out."""
    merges = trained.model.merges
    with files.writing(path) as partial, partial.open("wb") as file:
        file.write(_HEADER)
        for rank, count in enumerate(trained.counts, len(merges) - len(trained.counts)):
            cells = [rank, count, *map(readable, merges[rank]), *map(bytes.hex, merges[rank])]
            file.write("\t".join(map(str, cells)).encode() + b"\n")
