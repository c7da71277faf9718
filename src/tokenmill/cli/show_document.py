"""What `show --document` prints: a document's origin, and its text."""

from array import array as array_of
from itertools import groupby
from operator import itemgetter

from tokenmill.cli.console import Console
from tokenmill.dataset.lookup import find_in_dataset
from tokenmill.errors import InputError
from tokenmill.tokenizer.coder import Coder
from tokenmill.units import counted


def show_document(
    location: str, document: int, corpus: str | None, split: str | None, console: Console
) -> None:
    dataset, name, split = find_in_dataset(location, console, corpus, split)
    array = dataset.array(name, split)
    try:
        ids = array[document].tolist()
    except IndexError as error:
        raise InputError(f"{name} {split}: {error}") from None
    coder = Coder(dataset.model(dataset.array_record(name, split).tokenizer))
    text = coder.decode(ids).decode(errors="replace")
    origin = array.origin(document) if array.origins else None
    lines = [f"{name} {split}, document {document}: {counted(len(ids), 'token')}"]
    if origin:
        lines.append(f"from {origin.corpus}: {origin.source}, row {origin.row}")
    place = {"corpus": name, "split": split, "document": document}
    data: dict[str, object] = {
        **place,
        "origin": origin._asdict() if origin else None,
        "text": text,
        "ids": ids,
    }
    if array.mask is not None:
        start = int(array.offsets[document % len(array)])
        mask = array.mask[start : start + len(ids)].tolist()
        runs = [
            (is_target, coder.spell(array_of("I", (i for i, _ in run)), 4).decode(errors="replace"))
            for is_target, run in groupby(zip(ids, mask, strict=True), itemgetter(1))
        ]
        lines[0] += f", of which the {sum(mask):,} between ⟦ and ⟧ are targets"
        data |= {"mask": mask, "targets": [part for is_target, part in runs if is_target]}
        text = "".join(f"⟦{part}⟧" if is_target else part for is_target, part in runs)
    console.result([*lines, "", *text.split("\n")], data)
