"""The transform that renders a block of conversations."""

from collections import Counter
from dataclasses import replace

from tokenmill.chat.protocol import RenderRequest
from tokenmill.chat.renderer import Renderer
from tokenmill.chat.templates import renderer_for
from tokenmill.errors import InputError
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import BAD_ROW, Block
from tokenmill.sources.cutter import Cutter
from tokenmill.sources.formats.rows import bad_row_advice
from tokenmill.sources.log import ReadLog
from tokenmill.sources.source import ReadOptions, Source
from tokenmill.sources.unencodable import first_place
from tokenmill.tokenizer.model import Model


def renderer_of(reading: ReadOptions, model: Model, runtime: Runtime) -> Renderer:
    parses_specials = reading.specials == "parse"
    return renderer_for(model, runtime, reading.template_variables, reading.loss, parses_specials)


def render_conversations(source: Source, cutter: Cutter, renderer: Renderer, block: Block) -> Block:
    """Takes rows of JSON. Each stays one document until it is encoded, so its fate is one."""
    reading, rows = source.reading, block.texts()
    unencodable = cutter.boundaries.model.unencodable_bytes if reading.errors == "replace" else None
    reply = renderer.render(
        RenderRequest(rows, reading.column or (), source.folds_newlines, unencodable)
    )
    are_bad, notices = bytes([bool(row.error) for row in reply.rows]), {}
    if (first := are_bad.find(1)) >= 0:
        error = reply.rows[first].error
        if reading.bad_rows == "stop":
            place = first_place(rows[first], source, cutter)
            raise InputError(f"{place}: {error}; {bad_row_advice(source)}")
        notices["conversation"] = f"{source.label}: of the first conversation skipped: {error}"
    counts = Counter([remark for row in reply.rows for remark in row.remarks]) + Counter(
        reply.edits
    )
    said = Block.of([row.said for row in reply.rows])
    return replace(
        block.with_fate(are_bad, BAD_ROW),
        text=said.text,
        ends=said.ends,
        rendered=reply.rows,
        log=block.log + ReadLog(counts, notices),
    )
