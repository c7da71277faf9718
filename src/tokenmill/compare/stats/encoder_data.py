"""All that `encoder.js` needs to give a tokenizer's ids in the page."""

from collections.abc import Iterable
from itertools import chain, groupby

from tokenmill import _kernel
from tokenmill.compare.stats.javascript_patterns import for_javascript
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.pretokenizers import CLASSES, Stage

# Unicode has put no character past these, but for private use. Each ends on a free code point.
_PLANES = (range(0xD800), range(0xE000, 0x34000), range(0xE0000, 0xE1000))


def encoder_data(model: Model) -> dict[str, object]:
    """Tokens are keyed by their bytes, read as Latin-1."""
    splitter, normalizer = model.pre_tokenizer, model.normalizer
    stages = splitter.stages or ([] if splitter.pattern is None else [Stage(splitter.pattern)])
    longest_symbol = 4 if model.is_character_level else 1
    merges = enumerate(model.merges if splitter.spelled_digits else [])
    return {
        "added": [
            token._asdict() | {"content": model.matched_text(token)} for token in model.added_tokens
        ],
        "form": normalizer.form,
        "removesExtraSpaces": normalizer.removes_extra_spaces,
        "metaspace": normalizer.metaspace,
        "prefix": normalizer.prefix,
        "stages": [
            stage._asdict() | {"pattern": for_javascript(stage.pattern)} for stage in stages
        ],
        "seesMetaspace": splitter.sees_metaspace,
        "wholeWords": model.whole_words,
        "isCharacterLevel": model.is_character_level,
        "symbols": [
            (token.decode("latin-1"), i)
            for token, i in model.ids.items()
            if model.whole_words or len(token) <= longest_symbol
        ],
        "unusedRanks": [rank for rank, (a, b) in merges if splitter.parts_bytes(a[-1], b[0])],
    }


def unicode_data(models: Iterable[Model]) -> dict[str, object]:
    """Each table as runs of code points: where each run starts, and its value."""
    classes = [(next(run), name) for name, run in groupby(chain(*_PLANES), _kernel.char_class)]
    codes = chain(*_PLANES) if any(model.normalizer.form for model in models) else []
    return {
        "classes": [(start, list(CLASSES).index(name)) for start, name in classes],
        "kinds": [(for_javascript(pattern), member) for pattern, member in CLASSES.values()],
        "normalized": [
            (next(run), is_known) for is_known, run in groupby(codes, _kernel.normalization_knows)
        ],
    }
