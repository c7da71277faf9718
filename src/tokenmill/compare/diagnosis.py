"""Why two tokenizers' merges differ: replays them on the corpus, read in each usual way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokenmill import limits
from tokenmill.compare.differences import describe
from tokenmill.corpus.corpus import Corpus
from tokenmill.corpus.selection import Selection
from tokenmill.runtime.progress import Advance, Reporter
from tokenmill.runtime.resources import Runtime
from tokenmill.sources.discovery import discover
from tokenmill.sources.source import ReadOptions
from tokenmill.tokenizer.display import readable_merge
from tokenmill.tokenizer.model import END_OF_TEXT, Merge, Model
from tokenmill.tokenizer.pretokenizers import PreTokenizer
from tokenmill.training import reference
from tokenmill.training.incremental import PairTable
from tokenmill.training.settings import CONVENTIONS, CountSettings, TrainOptions
from tokenmill.training.word_counts import count, passages

_LOOK_AHEAD = 200  # one merge fits many readings by chance; the next ones tell them apart
_USUAL_SPLITS = ("gpt2", "cl100k", "gpt4", "nanochat", "o200k", "digits")
_CUT = "\x00<cut>\x00"  # a special token that marks where another trainer saw a text end


@dataclass(frozen=True)
class Diagnosis:
    counts: dict[str, int]  # of each side's pair, with the corpus read as A's files say
    best: Merge | None
    most: int
    cause: str
    details: list[str]


@dataclass(frozen=True)
class _Hypothesis:
    """One way in which a trainer may have read the corpus."""

    cause: str
    description: str
    corpus: Corpus
    base: Model


@dataclass(frozen=True)
class _Replay:
    hypothesis: _Hypothesis
    reach: dict[str, int]  # how many of each side's merges are a most frequent pair in their turn
    counts: dict[str, int]  # this and the rest: at the step where the sides part
    best: Merge | None
    most: int
    tied: list[Merge]


def diagnose(a: Model, b: Model, at: int, corpus: Corpus, runtime: Runtime) -> Diagnosis:
    """`at` is the first merge that differs."""
    sides = {"A": a.merges[: at + _LOOK_AHEAD], "B": b.merges[: at + _LOOK_AHEAD]}
    replays: list[_Replay] = []
    for hypothesis in _hypotheses(a, b, corpus, runtime):
        replays.append(_replay(hypothesis, sides, at, runtime, to_the_end=not replays))
        if all(any(r.reach[side] == len(sides[side]) for r in replays) for side in sides):
            break
    plain = replays[0]
    return Diagnosis(plain.counts, plain.best, plain.most, *_cause(replays, sides, at))


def _cause(replays: list[_Replay], sides: dict[str, list[Merge]], at: int) -> tuple[str, list[str]]:
    furthest = {side: max(replay.reach[side] for replay in replays) for side in sides}
    if max(furthest.values()) < at:
        wrong = furthest["A"]
        merge = readable_merge(sides["A"][wrong])
        return "another corpus", [f"already their merge {wrong}, {merge}, is not the most frequent"]
    shared = next((replay for replay in replays if replay.reach == furthest), None)
    if shared and min(furthest.values()) > at:
        details = [
            f"with {shared.hypothesis.description}, {len(shared.tied):,} pairs are equally frequent"
        ]
        for side, merges in sides.items():
            details.append(_tie_rule(side, merges[at], shared.tied, merges[:at]))
        return "another tie rule", details

    causes, details = set(), []
    for side in sides:
        replay = next(replay for replay in replays if replay.reach[side] == furthest[side])
        if furthest[side] <= at:
            causes.add("a miscount in the trainer, a split of its own, or other text")
            details.append(f"{side}'s pair is the most frequent in no usual reading of the corpus")
            continue
        details.append(f"{side}'s merges are right for {replay.hypothesis.description}")
        if replay is not replays[0]:
            causes.add(replay.hypothesis.cause)
    return " and ".join(sorted(causes)), details


def _hypotheses(a: Model, b: Model, corpus: Corpus, runtime: Runtime) -> Iterator[_Hypothesis]:
    """The plain way first, then the others from the likeliest down."""
    specials = tuple(a.specials | b.specials or [END_OF_TEXT])

    def base(specials: tuple[str, ...], pre_tokenizer: PreTokenizer = a.pre_tokenizer) -> Model:
        unmerged = TrainOptions(256 + len(specials), special_token=specials).base
        return replace(unmerged, pre_tokenizer=pre_tokenizer)

    plain = base(specials)

    def cut_by(pre_tokenizer: PreTokenizer) -> _Hypothesis:
        words = f"the {describe(pre_tokenizer)} split"
        return _Hypothesis("another split", words, corpus, base(specials, pre_tokenizer))

    yield cut_by(a.pre_tokenizer)
    if b.pre_tokenizer != a.pre_tokenizer:
        yield cut_by(b.pre_tokenizer)
    as_text = "special tokens counted as text"
    yield _Hypothesis(as_text, as_text, corpus, base(()))

    folded = corpus.sources[0].folds_newlines
    swapped = [
        replace(source, reading=replace(source.reading, newlines="keep" if folded else "lf"))
        for source in corpus.sources
    ]
    words = "CRLF kept" if folded else "CRLF folded into LF, as by Python's open()"
    yield _Hypothesis("line ends", words, Corpus(swapped), plain)
    for words, line_end in (
        ("text read line by line, as by HF's train()", "\n" + _CUT),
        ("text read line by line, without the line ends", _CUT),
    ):
        path = runtime.scratch / "lines.txt"
        with path.open("w", encoding="utf-8", newline="") as file:
            for text in passages(corpus, Selection(), plain, runtime):
                file.write(text.replace("\n", line_end) + _CUT)
        lines = Corpus(discover([str(path)], ReadOptions(newlines="keep"), runtime).sources)
        yield _Hypothesis("line ends", words, lines, base((_CUT,)))

    for name in _USUAL_SPLITS:
        if name not in (a.pre_tokenizer.name, b.pre_tokenizer.name):
            yield cut_by(PreTokenizer.named(name))


def _replay(
    hypothesis: _Hypothesis,
    sides: dict[str, list[Merge]],
    at: int,
    runtime: Runtime,
    *,
    to_the_end: bool,
) -> _Replay:
    """Gives up at a wrong merge, unless the counts at `at` are wanted whatever comes before."""
    # Silent, because a notice about a made-up reading of the corpus would only confuse.
    words = count(
        hypothesis.corpus,
        Selection(),
        CountSettings(hypothesis.base),
        replace(runtime, reporter=Reporter()),
    )

    def after_shared_merges() -> tuple[PairTable, int]:
        with runtime.reporter.stage("replay", at, "merges") as advance:
            table = PairTable.of_bytes(words.items(), TrainOptions(limits.VOCAB_SIZE))
            right = _follow(table, sides["A"][:at], advance)
            for merge in sides["A"][right:at] if to_the_end else ():
                table.merge(merge)
                advance(1)
        return table, right

    table, right = after_shared_merges()
    best = table.best()
    most = table.count(best) if best else 0
    counts = {side: table.count(merges[at]) for side, merges in sides.items()}
    replay = _Replay(
        hypothesis, dict.fromkeys(sides, right), counts, best, most, table.with_count(most)
    )
    for turn, side in enumerate(side for side in sides if right == at and counts[side] == most):
        if turn:
            table, _ = after_shared_merges()
        replay.reach[side] += _follow(table, sides[side][at:], lambda done: None)
    return replay


def _follow(table: PairTable, merges: list[Merge], advance: Advance) -> int:
    """Makes the merges for as long as each is a most frequent pair, and says how many were."""
    for done, merge in enumerate(merges):
        if (best := table.best()) is None or table.count(merge) < table.count(best):
            return done
        table.merge(merge)
        advance(1)
    return len(merges)


def _tie_rule(side: str, pair: Merge, tied: list[Merge], shared: list[Merge]) -> str:
    def tokens(like: str) -> list[bytes]:
        return [bytes([byte]) for byte in CONVENTIONS[like].byte_order] + [*map(b"".join, shared)]

    for ties in ("greatest bytes", "smallest ids"):
        likes = [like for like, convention in CONVENTIONS.items() if convention.ties == ties]
        if fitting := [
            like for like in likes if reference.break_tie(tied, ties, tokens(like)) == pair
        ]:
            return f"{side} takes the pair with the {ties} (--like {' or '.join(fitting)})"
    by_value = {token: i for i, token in enumerate(tokens("cs336"))}
    slips = {
        "the greatest ids, where CS336 compares bytes": max(
            tied, key=lambda merge: [by_value[token] for token in merge]
        ),
        "the greatest joined bytes, where CS336 compares the pair": max(tied, key=b"".join),
        "the smallest bytes": min(tied),
    }
    if names := [name for name, winner in slips.items() if winner == pair]:
        return f"{side} takes the pair with {' or '.join(names)}"
    return f"{side} goes by neither bytes nor ids; perhaps by the pair seen first (--like minbpe)"
