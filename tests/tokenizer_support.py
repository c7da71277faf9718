"""Small tokenizers for the tests of their files, and the command line within this process."""

import json
from collections import Counter
from functools import cache

from support import EOT, documents

from tokenmill.cli import main
from tokenmill.tokenizer import reference
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.spelling import ALPHABET
from tokenmill.training import incremental
from tokenmill.training.settings import TrainOptions

SAMPLE = EOT.join(documents(6, seed=9)) + ' "q\\" # ## 1234567 IT\'S\r\n\x00\x1b a\n '


def word_counts(texts, training):
    model = training.model([])
    pieces = (piece for text in texts for piece in reference.pre_tokens(text, model))
    return Counter(piece.encode() for piece, is_special in pieces if not is_special)


@cache
def trained(like="cs336", split=None, pattern=None, specials=(EOT,), size=420):
    training = TrainOptions(size, like, special_token=specials, split=split, split_pattern=pattern)
    counts = word_counts([*documents(40), SAMPLE, SAMPLE], training)
    return training.model(list(incremental.train(counts.items(), training)))


def by_hand(merges, **options):
    """Bytes by value, then the merges, each given as "left right"."""
    pairs = [tuple(merge.encode().split(b" ")) for merge in merges]
    tokens = [bytes([byte]) for byte in range(256)] + [*dict.fromkeys(map(b"".join, pairs))]
    return Model(dict(enumerate(tokens)), pairs, **options)


def edit_json(path, change):
    tree = json.loads(path.read_text())
    change(tree)
    path.write_text(json.dumps(tree))


def command(capsys, *args, status=0):
    """What the command line prints: its result or, for exit status 2, its error."""
    capsys.readouterr()
    ended = main(list(map(str, args)))
    out, err = capsys.readouterr()
    assert ended == status, out + err
    return err if status == 2 else out


def spell(token):
    return "".join(ALPHABET[byte] for byte in token)
