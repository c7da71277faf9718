"""What the row formats share: finding and joining columns, and the rules for a row's text."""

from collections.abc import Sequence
from dataclasses import replace

from tokenmill import _kernel, limits
from tokenmill.errors import InputError
from tokenmill.sources.block import BAD_ROW, NULL, Block, first_bad_byte
from tokenmill.sources.cutter import Boundaries
from tokenmill.sources.decoder import Decoder
from tokenmill.sources.newlines import fold_newlines
from tokenmill.sources.source import Source
from tokenmill.tokenizer.model import END_OF_TEXT

_IS_BAD = bytes(fate == BAD_ROW for fate in range(256))

CHAT_HINT = "; to read conversations, give --chat"


def match_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name or else, if only one fits, that name in another letter case."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
    return alike[0] if len(alike) == 1 else None


def no_column(wanted: str, names: Sequence[str], source: Source, hint: str = "") -> InputError:
    from tokenmill.chat.conversation import layout_of

    if layout_of(names) and not source.reading.chat:
        hint = CHAT_HINT
    shown = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
    return InputError(
        f"{source.label} has no column {wanted!r}; pick one with --column (it has {shown}){hint}"
    )


def bad_row_advice(source: Source) -> str:
    """A file on a server is not the user's to mend."""
    return f"{'' if source.revision else 'mend it, or '}pass over such rows with --bad-rows skip"


def row_too_long(where: str) -> InputError:
    return InputError(
        f"{where} is past the limit of {limits.ROW_BYTES >> 20} MiB for a row; break it up"
    )


def join_columns(columns: Sequence[Block]) -> Block:
    """The same rows, each read for another text column. A row is bad if any of its cells is."""
    first, *others = columns
    if not others:
        return first
    text, ends = _kernel.join_columns(columns, b"\n\n")
    block = replace(first, text=text, ends=ends, fates=b"")
    for column in columns:
        block = block.with_fate(column.fates.translate(_IS_BAD), BAD_ROW)

    def explain_bad_utf8() -> InputError:
        bad = (c for c in columns for cell in c.texts() if first_bad_byte(cell) < len(cell))
        return next(bad).explain_bad_utf8()

    block = replace(block, explain_bad_utf8=explain_bad_utf8)
    return block.logged(replacements=sum(column.log["replacements"] for column in others))


def finish_rows(source: Source, boundaries: Boundaries, block: Block) -> Block:
    """Applies the rules that hold for the rows of every format."""
    block = _without_undecodable(block, source)
    if source.folds_newlines:
        block = fold_newlines(block)
    if source.reading.specials != "text":  # a final end-of-text token is the row's end
        tokens = [END_OF_TEXT, boundaries.model.separator or END_OF_TEXT]
        if shortened := _kernel.without_final_tokens(block, tokens):
            block = replace(block, text=shortened[0], ends=shortened[1])
    is_empty = _kernel.empty_documents(block)
    return block.with_fate(is_empty, NULL) if 1 in is_empty else block


def _without_undecodable(block: Block, source: Source) -> Block:
    """Under --bad-rows skip, a row that is not UTF-8 is passed over too."""
    if source.reading.bad_rows == "stop" or first_bad_byte(block.text) == len(block.text):
        return block
    rows = block.texts()
    return with_rows(block, [row if first_bad_byte(row) == len(row) else None for row in rows])


def with_rows(block: Block, rows: Sequence[bytes | None]) -> Block:
    """The block with a new text for each row. None passes over the row as a bad one."""
    kept = Block.of([row or b"" for row in rows])
    block = block.with_fate(bytes(row is None for row in rows), BAD_ROW)
    return replace(block, text=kept.text, ends=kept.ends)


def decoded(block: Block, source: Source, first_row: int) -> Block:
    """For a format that stores each row's bytes apart, so that the file cannot be decoded whole."""

    def explain_bad_utf8() -> InputError:
        places = (i for i, row in enumerate(block.texts()) if first_bad_byte(row) < len(row))
        return _undecodable(source, first_row + next(places))

    if not source.reading.transcodes:
        return replace(block, explain_bad_utf8=explain_bad_utf8)
    rows: list[bytes | None] = []
    replacements = 0
    for place, row in enumerate(block.texts()):
        try:
            text, made = Decoder(source.reading, source.label).decode(row)
        except InputError:
            if source.reading.bad_rows == "stop":
                raise _undecodable(source, first_row + place) from None
            rows.append(None)
        else:
            rows.append(text)
            replacements += made
    return with_rows(block, rows).logged(replacements=replacements)


def _undecodable(source: Source, row: int) -> InputError:
    return InputError(
        f"{source.label}: row {row + 1} is not valid {source.reading.encoding.upper()}; see "
        f"--encoding and --errors replace, or {bad_row_advice(source)}"
    )
