"""The normalizers and pre-tokenizers of a tokenizer.json, read and written."""

import re
from dataclasses import replace
from typing import Any

from tokenmill.errors import InputError
from tokenmill.tokenizer.dialects import WHOLE_TEXT, portable, pre_tokenizer_from, usual_spelling
from tokenmill.tokenizer.formats.checks import brief, expect
from tokenmill.tokenizer.model import Model
from tokenmill.tokenizer.normalizers import METASPACE, Normalizer, Prefix
from tokenmill.tokenizer.pretokenizers import (
    BEHAVIORS,
    DEEPSEEK_STAGES,
    GPT2,
    PATTERNS,
    PreTokenizer,
    Stage,
    punctuation,
)

Tree = dict[str, Any]

REPLACE_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": METASPACE}
_REMOVE_EXTRA_SPACES = {
    "type": "Replace",
    "pattern": {"Regex": r"(?<![ ▁])[ ▁]+\z|\A +|(?<= ) +"},
    "content": "",
}
_SCHEMES: dict[str, Prefix] = {"always": "missing", "first": "first", "never": "never"}
_GPT2_STAGE = Stage(str(GPT2.pattern))


def unsupported(feature: str) -> InputError:
    return InputError(
        f"this tokenizer uses {feature}, which tokenmill cannot reproduce exactly; it takes BPE "
        "on bytes, and BPE on characters with byte fallback"
    )


def steps_of(node: Any, key: str) -> list[Tree]:
    if node is None:
        return []
    if expect(node, dict, f"each of the {key}").get("type") != "Sequence":
        return [node]
    return [step for child in expect(node.get(key), list, key) for step in steps_of(child, key)]


def read_normalizer(steps: list[Tree], is_byte_level: bool, unprefixed: Tree) -> Normalizer:
    """`unprefixed` is the step that `unprefix_step` gives for this file's tokens."""
    found = Normalizer()
    space = " " if is_byte_level else METASPACE
    for step in map(_in_first_layout, steps):
        match step.get("type"):
            case "NFC" | "NFKC" | "NFD" | "NFKD" as form if found == Normalizer(found.form):
                # Of two forms the later says whether to compose, and either may ask for the K.
                is_compatible = "K" in form + (found.form or "")
                found = Normalizer("NF" + "K" * is_compatible + form[-1])
            case "Prepend" if step.get("prepend") == space and found.prefix == "never":
                found = replace(found, prefix="always")
            case "Replace" if step == REPLACE_SPACES and not is_byte_level:
                found = replace(found, metaspace="early")
            case "Replace" if (
                step == _REMOVE_EXTRA_SPACES and found == Normalizer() and not is_byte_level
            ):
                found = Normalizer(removes_extra_spaces=True)
            case "Replace" if step == unprefixed and found.prefix == "always":
                found = replace(found, prefixes_tokens=False)
            case kind:
                raise unsupported(f"the normaliser {brief(kind)}")
    return found


def _in_first_layout(step: Tree) -> Tree:
    """Layout 2.0 names the syntax of a pattern, which in layout 1.0 is always Oniguruma's."""
    match step:
        case {"pattern": {"Regex": {"pattern": pattern, "syntax": "oniguruma"}}}:
            return step | {"pattern": {"Regex": pattern}}
    return step


def unprefix_step(contents: list[str]) -> Tree:
    """Takes the prefix off these normalised tokens, which SentencePiece matches without one."""
    listed = "|".join(sorted(_escaped(content.replace(" ", METASPACE)) for content in contents))
    pattern = rf"\A{METASPACE}(?=(?:{listed})\z)"
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": ""}


def strips_prefix(decoders: list[Tree]) -> bool:
    for step in decoders:
        if step.get("type") == "Metaspace":
            return _scheme(step) != "never"
        if step.get("type") == "Strip" and step.get("content") == " " and step.get("start"):
            return True
    return False


def _scheme(metaspace: Tree) -> Prefix:
    usual = "always" if metaspace.get("add_prefix_space", True) else "never"
    scheme = str(metaspace.get("prepend_scheme", metaspace.get("prepend", usual)))
    if metaspace.get("replacement") != METASPACE or scheme not in _SCHEMES:
        raise unsupported(f"the Metaspace {brief(metaspace)}")
    return _SCHEMES[scheme]


def read_pre_tokenizer(
    steps: list[Tree], normalizer: Normalizer, is_byte_level: bool, is_ours: bool
) -> tuple[PreTokenizer, Normalizer]:
    """The first step may put a space before the text, which here is the normalizer's work."""
    stages: list[Stage] = []
    spelled_digits, is_spelled = None, False
    for step in steps:
        kind, prefix = step.get("type"), None
        new: list[Stage] = []
        if is_spelled and kind == "Digits" and spelled_digits is None:
            spelled_digits = "each" if step.get("individual_digits") else "runs"
        elif kind == "ByteLevel" and not is_spelled:
            prefix, is_spelled = "missing" if step.get("add_prefix_space", True) else None, True
            new = [_GPT2_STAGE] if step.get("use_regex", True) else []
        elif kind == "PrefixSpace" and is_byte_level:  # layout 2.0's
            prefix = "missing"
        elif kind == "Metaspace" and not is_byte_level:
            prefix = _scheme(step)
            if normalizer.metaspace == "never":
                normalizer = replace(normalizer, metaspace="late")
            is_split = step.get("split", "prepend" not in step)  # layout 2.0 splits in another step
            new = [Stage(METASPACE, "MergedWithNext")] if is_split else []
        else:
            new = [_stage(step, is_ours)]
            is_vacuous = new[0].pattern == " " and normalizer.metaspace != "never"
            # Only the digits of ASCII are the same in the text and in its spelling.
            if is_spelled and not re.fullmatch(r"(\[0-9\](\{[0-9,]+\}|\+)?)+", new[0].pattern):
                raise unsupported(f"a {brief(kind)} after ByteLevel")
            if not is_byte_level and normalizer.metaspace == "never":
                raise unsupported(f"a {brief(kind)} before spaces are replaced")
            new *= not is_vacuous
        if prefix not in (None, "never") and normalizer.prefix == "never":
            if stages:
                raise unsupported("add_prefix_space for each piece of an earlier split")
            normalizer = replace(normalizer, prefix=prefix)  # type: ignore[arg-type]
        elif prefix not in (None, "never"):
            raise unsupported("two steps that each put a space before the text")
        stages += new
    if not is_byte_level and normalizer.metaspace == "never":
        raise unsupported("BPE on characters that does not replace spaces")
    found = _named(stages, is_byte_level, spelled_digits is not None)
    for stage in found.stages if found.name == "custom" else ():
        PreTokenizer.from_pattern(stage.pattern)  # refuses one that does not compile
    return replace(found, spelled_digits=spelled_digits), normalizer  # type: ignore[arg-type]


def _escaped(text: str) -> str:
    return "".join(f"\\{c}" if c in "\\.^$|?*+()[]{}" else c for c in text)


def _stage(step: Tree, is_ours: bool) -> Stage:
    behavior, invert = step.get("behavior", "Isolated"), bool(step.get("invert"))
    match step:
        case {"type": "Split", "pattern": {"Regex": str(pattern)}}:
            pattern = usual_spelling(pattern, hf=True, is_ours=is_ours)
        case {"type": "Split", "pattern": {"Regex": {"pattern": str(pattern)} as regex}}:
            pattern = usual_spelling(pattern, hf=regex.get("syntax") == "oniguruma")
        case {"type": "Split", "pattern": {"String": str(text)}}:
            pattern = _escaped(text)
        case {"type": "Digits"}:
            return Stage(r"\p{N}" if step.get("individual_digits") else r"\p{N}+")
        case {"type": "Punctuation"}:
            pattern = punctuation()
        case _:
            raise unsupported(f"the pre-tokenizer {brief(step.get('type'))}")
    skips_nothing = (
        pattern in (*PATTERNS.values(), WHOLE_TEXT) and pattern != PATTERNS["superwords"]
    )
    if behavior == "Removed" and invert and skips_nothing:
        behavior = "Isolated"
    if behavior not in BEHAVIORS:
        raise unsupported(f"a {step['type']} with the behavior {brief(behavior)}")
    return Stage(pattern or WHOLE_TEXT, behavior, invert and behavior != "Isolated")


def _named(stages: list[Stage], is_byte_level: bool, has_spelled_digits: bool) -> PreTokenizer:
    """Stages that the kernel can run get the name under which it does."""
    if not stages and not has_spelled_digits:
        return PreTokenizer.named("none")
    stages = stages or [Stage(WHOLE_TEXT)]
    general = PreTokenizer("custom", stages[-1].pattern, tuple(stages), not is_byte_level)
    if not is_byte_level:
        is_metaspace = stages == [Stage(METASPACE, "MergedWithNext")]
        return PreTokenizer.named("spaces") if is_metaspace else general
    if len(stages) == 1 and stages[0].behavior == "Isolated":
        one = pre_tokenizer_from(stages[0].pattern, hf=True, is_ours=True)
        return replace(one, stages=tuple(stages)) if has_spelled_digits else one
    plain = [Stage(s.pattern.replace("\r", r"\r").replace("\n", r"\n"), *s[1:]) for s in stages]
    for name, known in (
        ("digits", [Stage(r"\p{N}"), _GPT2_STAGE]),
        ("deepseek", [Stage(portable(pattern, hf=True)) for pattern in DEEPSEEK_STAGES]),
    ):
        if plain == known and not has_spelled_digits:
            return PreTokenizer.named(name)
    falcon = [Stage(punctuation(), "Contiguous"), _GPT2_STAGE, Stage("[0-9][0-9][0-9]")]
    return replace(general, name="falcon") if stages == falcon else general


def _sequence(key: str, steps: list[Tree]) -> Tree | None:
    return {"type": "Sequence", key: steps} if len(steps) > 1 else next(iter(steps), None)


def byte_level(*, use_regex: bool, add_prefix_space: bool = False) -> Tree:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": False,
        "use_regex": use_regex,
    }


def _split(stage: Stage) -> Tree:
    how = {"behavior": stage.behavior, "invert": stage.invert}
    return {"type": "Split", "pattern": {"Regex": stage.pattern}, **how}


def pre_tokenizer_json(split: PreTokenizer, *, add_prefix_space: bool = False) -> Tree | None:
    """For BPE on bytes."""
    if split.name == "deepseek":  # as its makers write it, which other tools recognise
        stages = list(map(Stage, DEEPSEEK_STAGES))
    else:
        stages = list(split.stages or ([Stage(split.pattern)] if split.pattern else []))
    use_regex = stages[:1] == [_GPT2_STAGE] and (len(stages) == 1 or add_prefix_space)
    spell = byte_level(use_regex=use_regex, add_prefix_space=add_prefix_space)
    splits = list(map(_split, stages[use_regex:]))
    steps = [spell, *splits] if add_prefix_space else [*splits, spell]
    if split.spelled_digits:
        steps.append({"type": "Digits", "individual_digits": split.spelled_digits == "each"})
    return _sequence("pretokenizers", steps)


def pipeline_json(model: Model) -> Tree:
    """The normalizer, the pre-tokenizer and the decoder, of which a missing one is left out."""
    normalizer, split = model.normalizer, model.pre_tokenizer
    steps: list[Tree] = [{"type": normalizer.form}] if normalizer.form else []
    steps += [_REMOVE_EXTRA_SPACES] * normalizer.removes_extra_spaces
    if normalizer.prefix == "always":
        steps.append({"type": "Prepend", "prepend": METASPACE if model.is_character_level else " "})
    steps += [REPLACE_SPACES] * (normalizer.metaspace == "early")
    if not normalizer.prefixes_tokens:
        steps.append(unprefix_step([token.content for token in model.added if token.normalized]))

    if not model.is_character_level:
        splitting = pre_tokenizer_json(split, add_prefix_space=normalizer.prefix == "missing")
        decoder: Tree | None = byte_level(use_regex=True)
    else:
        scheme = {"missing": "always", "first": "first"}.get(normalizer.prefix, "never")
        is_split = split.name == "spaces"
        metaspace = {"replacement": METASPACE, "prepend_scheme": scheme, "split": is_split}
        is_needed = scheme != "never" or is_split or normalizer.metaspace == "late"
        first = [{"type": "Metaspace", **metaspace}] * is_needed
        splitting = _sequence("pretokenizers", [*first, *map(_split, split.stages)])
        restore = {"type": "Replace", "pattern": {"String": METASPACE}, "content": " "}
        strip = [
            {"type": "Strip", "content": " ", "start": 1, "stop": 0}
        ] * normalizer.strips_prefix
        decoder = _sequence(
            "decoders", [restore, {"type": "ByteFallback"}, {"type": "Fuse"}, *strip]
        )
    parts = {"normalizer": _sequence("normalizers", steps), "pre_tokenizer": splitting}
    return {key: part for key, part in (parts | {"decoder": decoder}).items() if part}
