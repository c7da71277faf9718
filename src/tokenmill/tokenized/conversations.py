"""Encodes a block of conversations: their examples, and themselves for `verify`."""

import numpy as np

from tokenmill.chat.examples import encode_examples
from tokenmill.chat.templates import DATE
from tokenmill.corpus.conversations import renderer_of
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.block import Block
from tokenmill.sources.log import ReadLog
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenized.array import IDS, MASK
from tokenmill.tokenized.output import EncodedSplit
from tokenmill.tokenized.record import ArrayRecord, ChatRecord
from tokenmill.tokenized.writer import Chunk
from tokenmill.tokenizer.coder import Coder
from tokenmill.tokenizer.documents import Documents
from tokenmill.tokenizer.model import Model


def encoded_examples(block: Block, coder: Coder) -> EncodedSplit:
    encoded = encode_examples(block.rendered or (), coder)
    chunk = Chunk({IDS: encoded.ids, MASK: encoded.mask}, encoded.ends.tobytes())
    by_row = np.frombuffer(block.documents_by_row, np.uint8).copy()
    by_row[by_row > 0] = encoded.by_row
    return EncodedSplit(
        chunk,
        len(encoded.decoded.text),
        encoded.changed,
        by_row.tobytes(),
        chunk.digest(),
        encoded.decoded,
        ReadLog.of(seams=encoded.seams),
    )


def encoded_conversations(block: Block) -> EncodedSplit:
    """Each byte of their JSON stands as an id."""
    lines = Documents.of([row.conversation for row in block.rendered or ()])
    chunk = Chunk({IDS: lines.text}, lines.ends)
    return EncodedSplit(chunk, 0, [], block.documents_by_row, chunk.digest(), Documents(b""))


def describe_chat(
    reading: ReadOptions, model: Model, conversations: dict[str, ArrayRecord], runtime: Runtime
) -> ChatRecord:
    conventions = renderer_of(reading, model, runtime).conventions
    return ChatRecord(
        DATE,
        reading.loss,
        reading.template_variables,
        reading.specials == "parse",
        list(dict.fromkeys([conventions.stop, conventions.call_stop])),
        conversations,
    )
