"""Holds the files of a saved tokenizer against one another."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenmill import limits
from tokenmill.errors import InputError, naming
from tokenmill.runtime import files
from tokenmill.tokenizer import saved_files
from tokenmill.tokenizer.formats import hf, hf_config, hf_pipeline, pair
from tokenmill.tokenizer.formats.checks import brief, read_content, read_settings
from tokenmill.tokenizer.model import Model


def disagreements(folder: Path) -> Iterator[str]:
    """Each way in which the five saved files are damaged or contradict each other."""
    main = folder / "tokenizer.json"
    try:
        config = read_settings(folder / hf_config.NAME)
    except InputError as error:
        yield error.message
        config = None
    try:
        content = read_content(main)
        with naming(main):
            model = hf.read(content, config or {"saved_by": "tokenmill"})
    except InputError as error:
        yield error.message
        return
    # Files that were kept as they came may hold anything.
    if config is not None and not hf_config.is_kept(config):
        file = hf.parse(content)
        wanted = hf_pipeline.pipeline_json(model)["decoder"]
        if not isinstance(file.decoder, dict) or file.decoder.get("type") != wanted["type"]:
            yield f"{main}: its decoder is not {wanted['type']}"
        for key in ("truncation", "padding", "post_processor"):
            if getattr(file, key):
                yield f"{main}: its {key} would change the ids in HF"
        # Release 0.1 did not state the names of the inputs.
        wanted = hf_config.of(model)
        found = {key: config.get(key) for key in wanted} | {"model_input_names": None}
        if found != (wanted := wanted | {"model_input_names": None}):
            entry = _difference(found, wanted)
            yield f"{folder / hf_config.NAME} disagrees with tokenizer.json: {entry}"
    del content
    for name in ("vocab.json", "merges.json", "merges.txt"):
        try:
            if difference := _difference_from_written(folder / name, model):
                yield f"{folder / name} disagrees with tokenizer.json: {difference}"
        except InputError as error:
            yield error.message


def _difference_from_written(path: Path, model: Model) -> str | None:
    """How a saved file differs from what `model` would write. Its layout alone may differ."""
    written = bytearray()
    saved_files.WRITERS[path.name](model, written.extend)
    if files.read_bytes(path, limits.TOKENIZER_FILE_BYTES) == written:
        return None
    if path.suffix == ".json":
        found, wanted = files.read_tree(path, limits.TOKENIZER_FILE_BYTES), json.loads(written)
    else:
        found = [line.split(" ") for line in pair.merge_entries(path)]
        wanted = [line.split(" ") for line in written.decode().split("\n")[1:-1]]
    return None if found == wanted else _difference(found, wanted)


def _difference(found: Any, wanted: Any) -> str:
    if type(found) is not type(wanted):
        return f"it holds {brief(found)}"
    if isinstance(wanted, list):
        found, wanted = (dict(enumerate(merges)) for merges in (found, wanted))
    key = next(k for k in wanted | found if k not in found or found[k] != wanted.get(k, ...))
    entry = f"merge {key}" if isinstance(key, int) else brief(key)
    has, needs = (brief(side[key]) if key in side else "absent" for side in (found, wanted))
    return f"{entry} is {has} here and {needs} there"
