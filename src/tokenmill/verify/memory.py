"""The memory that HF `tokenizers` takes to hold a tokenizer, which counts against the cap."""

from dataclasses import replace

from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.tokenizer.model import Model
from tokenmill.units import format_size

# Bytes for each token and each merge: the most that real tokenizers took, under `tokenizers` 0.23
# and 1.0. The first figure includes our own tables, and parsing the file.
_FIRST_COPY, _FURTHER_COPY = 1500, 400
_COVERED_BYTES = 152_000_000  # GPT-2's tokenizer, which fits the smallest cap


def beside_reference(runtime: Runtime, model: Model, merges_to_come: int = 0) -> Runtime:
    """The runtime that is left for verification's own work. Refuses a cap that is too small."""
    # HF is also given the tokenizer without its split, and without its changes to the text.
    further_copies = (not model.is_plain) + (not model.round_trips)
    entries = model.size + model.merge_count + 2 * merges_to_come
    excess = max(entries * (_FIRST_COPY + further_copies * _FURTHER_COPY) - _COVERED_BYTES, 0)
    if runtime.max_memory - excess < Runtime.SMALLEST_CAP:
        needed = -(-(Runtime.SMALLEST_CAP + excess) // 10_000_000) * 10
        raise InputError(
            f"--max-memory {format_size(runtime.max_memory)} leaves no room for HF tokenizers to "
            f"verify with a vocabulary of {model.size + merges_to_come:,}; give --max-memory "
            f"{needed}MB, or build with --no-verify"
        )
    return replace(runtime, max_memory=runtime.max_memory - excess)
