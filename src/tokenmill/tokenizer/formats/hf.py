"""HF's tokenizer.json, in layout 1.0 or 2.0. `saving.py` writes it."""

from typing import Any

from tokenmill.errors import InputError
from tokenmill.tokenizer.dialects import pre_tokenizer_from
from tokenmill.tokenizer.formats.checks import (
    brief,
    by_id,
    end_of_text_first,
    expect,
    put_first,
    utf8,
    without_repeats,
)
from tokenmill.tokenizer.model import Merge, Model
from tokenmill.tokenizer.pretokenizers import GPT2, PreTokenizer
from tokenmill.tokenizer.spelling import ALPHABET, unspell

Tree = dict[str, Any]


def read(tree: Tree, config: Tree) -> Model:
    """`config` is the content of tokenizer_config.json, which names the end-of-text token."""
    if tree.get("version", "1.0") not in ("1.0", "2.0"):
        raise InputError(f"layout {brief(tree['version'])} is unknown; 1.0 and 2.0 can be read")
    bpe = expect(tree.get("model"), dict, '"model"')
    _check_bpe(bpe)
    pre_tokenizer = _pre_tokenizer(
        _steps(tree.get("pre_tokenizer"), "pretokenizers"), bpe.get("byte_level")
    )
    for key in ("normalizer", "piece_normalizer"):
        if steps := _steps(tree.get(key), "normalizers"):
            raise _inexact(f"the normaliser {brief(steps[0].get('type'))}, which changes text")

    spelled = expect(bpe.get("vocab"), dict, '"vocab"')
    added = expect(tree.get("added_tokens") or [], list, '"added_tokens"')
    specials = _specials(added, spelled)
    ordinary = dict(spelled)
    for token in specials:
        ordinary.pop(token, None)
    try:
        tokens = {token: unspell(token) for token in ordinary}
    except UnicodeEncodeError as error:
        raise InputError(f"the token {brief(error.object)} is not in the byte alphabet") from None
    ids = [*ordinary.values(), *specials.values()]
    vocab = by_id(ids, [*tokens.values(), *map(utf8, specials)])
    return Model(
        vocab,
        _merges(expect(bpe.get("merges"), list, '"merges"'), tokens),
        _in_order(specials, tree, config),
        pre_tokenizer,
        whole_words=bool(bpe.get("ignore_merges")),
        left_stripping=frozenset(token["content"] for token in added if token.get("lstrip")),
    )


def _inexact(feature: str) -> InputError:
    return InputError(
        f"this tokenizer uses {feature}; tokenmill takes only plain byte-level BPE, whose ids it "
        "can reproduce exactly"
    )


def _check_bpe(bpe: Tree) -> None:
    kind = bpe.get("type")
    if kind is None and "merges" not in bpe:  # old files do not name their model
        kind = "Unigram" if isinstance(bpe.get("vocab"), list) else "WordPiece"
    if kind not in (None, "BPE"):
        raise _inexact(f"the model {brief(kind)}")
    for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if bpe.get(key):
            raise _inexact(f"{key} = {brief(bpe[key])}")


def _steps(node: Any, key: str) -> list[Tree]:
    if node is None:
        return []
    if expect(node, dict, f"each of the {key}").get("type") != "Sequence":
        return [node]
    return [step for child in expect(node.get(key), list, key) for step in _steps(child, key)]


def _pre_tokenizer(steps: list[Tree], byte_level: object) -> PreTokenizer:
    # Layout 1.0 maps bytes to characters in a last step; in 2.0 the model does it.
    if not byte_level:
        if not steps or steps[-1].get("type") != "ByteLevel":
            names = ", ".join(brief(step.get("type")) for step in steps) or "none"
            raise _inexact(f"BPE on characters (pre-tokenizer: {names}, with no last ByteLevel)")
        *steps, last = steps
        if last.get("add_prefix_space", True):
            raise _inexact("add_prefix_space, which changes text")
        if last.get("use_regex", True):
            steps.append({"type": "Split", "pattern": {"Regex": GPT2.pattern}})
    match steps:
        case []:
            return PreTokenizer.named("none")
        case [step]:
            return _one_pattern(step)
        case [{"type": "Digits", "individual_digits": True}, step] if _one_pattern(step) == GPT2:
            return PreTokenizer.named("digits")
    raise _inexact("the pre-tokenizers " + ", ".join(brief(step.get("type")) for step in steps))


def _one_pattern(step: Tree) -> PreTokenizer:
    match step:
        case {"type": "Split", "pattern": {"Regex": str(pattern)}}:
            pre_tokenizer = pre_tokenizer_from(pattern, hf=True)
        case {"type": "Split", "pattern": {"Regex": {"pattern": str(pattern)} as regex}}:
            pre_tokenizer = pre_tokenizer_from(pattern, hf=regex.get("syntax") == "oniguruma")
        case {"type": "Split", "pattern": {"String": str(text)}}:
            pre_tokenizer = PreTokenizer.from_pattern(
                "".join(f"\\{c}" if c in "\\.^$|?*+()[]{}" else c for c in text)
            )
        case _:
            raise _inexact(f"the pre-tokenizer {brief(step.get('type'))}")
    behavior = step.get("behavior", "Isolated")
    # Removing what a pattern skips removes nothing if it skips nothing, as the named ones do.
    keeps_all = behavior == "Removed" and step.get("invert") and pre_tokenizer.name != "custom"
    if behavior != "Isolated" and not keeps_all:
        raise _inexact(f"a Split with the behavior {brief(behavior)}")
    return pre_tokenizer


def _specials(added: list[Any], spelled: Tree) -> dict[str, int]:
    specials: dict[str, int] = {}
    next_id = len(spelled)
    for token in added:
        content = expect(expect(token, dict, "an added token").get("content"), str, '"content"')
        name = f"the added token {brief(content)}"
        if not token.get("special"):
            raise _inexact(f"{name}, which is not special")
        for key in ("single_word", "rstrip", "control"):
            if token.get(key):
                raise _inexact(f"{key} on {name}")
        if len(utf8(content)) == 1 or (len(content) == 1 and content in ALPHABET):
            raise _inexact(f"{name}, which shares its id with a byte")
        stated = expect(token.get("id"), int, f"the id of {name}")
        if stated != (actual := spelled.get(content, next_id)):
            raise InputError(f"{name} claims the id {stated}, but HF gives it {brief(actual)}")
        specials[content] = stated
        next_id = max(next_id, stated + 1)
    # HF looks for the `normalized` tokens in a second pass, which matters only in an overlap.
    second = [token["content"] for token in added if token.get("normalized")]
    for early in specials.keys() - second:
        if clash := [late for late in second if _reaches(early, late) or _reaches(late, early)]:
            raise _inexact(f"{brief(early)} and {brief(clash[0])}, which overlap, in two passes")
    return specials


def _reaches(first: str, second: str) -> bool:
    """Whether `second` can begin inside `first`."""
    return second in first or any(second.startswith(first[i:]) for i in range(len(first)))


def _merges(entries: list[Any], tokens: dict[str, bytes]) -> list[Merge]:
    pairs = (entry.split(" ") if type(entry) is str else entry for entry in entries)
    try:
        return without_repeats([(tokens[left], tokens[right]) for left, right in pairs])
    except KeyError as error:
        raise InputError(f"a merge needs {brief(error.args[0])}, no ordinary token") from None
    except (TypeError, ValueError):
        raise InputError("a merge is not a pair of tokens") from None


def _in_order(specials: dict[str, int], tree: Tree, config: Tree) -> dict[str, int]:
    stated = config.get("eos_token")
    if isinstance(stated, dict):
        stated = stated.get("content")
    if (
        "post_processor" not in tree
    ):  # HF always writes this key, so the file and its order are ours
        return specials
    if config.get("saved_by") == "tokenmill":  # ours, saved again by HF in order of id
        return put_first(specials, stated)
    return end_of_text_first(specials, stated)
