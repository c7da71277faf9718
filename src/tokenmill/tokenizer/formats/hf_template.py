"""The post-processor of a tokenizer.json, which puts tokens around a text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tokenmill.errors import InputError
from tokenmill.tokenizer.formats.checks import brief, expect
from tokenmill.tokenizer.formats.hf_pipeline import Tree, steps_of
from tokenmill.tokenizer.model import Model


class ProcessorTemplate(NamedTuple):
    """The ids that HF puts before a text and after it, under `add_special_tokens=True`."""

    opening: Sequence[int] = ()
    closing: Sequence[int] = ()


def read(post_processor: Any, model: Model) -> ProcessorTemplate:
    whole = ProcessorTemplate()
    for step in map(_template_of, steps_of(post_processor, "processors")):
        whole = ProcessorTemplate((*step.opening, *whole.opening), (*whole.closing, *step.closing))
    for token_id in (*whole.opening, *whole.closing):
        if type(token_id) is not int or not 0 <= token_id < model.size:
            raise InputError(f"its post-processor adds the id {brief(token_id)}, which it lacks")
    return whole


def _template_of(step: Tree) -> ProcessorTemplate:
    match step:
        case {"cls": [_, opening], "sep": [_, closing]}:  # BERT's and RoBERTa's
            return ProcessorTemplate([opening], [closing])
        case {"single": list(pieces)}:
            sides: list[list[int]] = [[]]
            for piece in pieces:
                if (ids := _ids_of(piece, step)) is None:
                    sides.append([])
                else:
                    sides[-1] += ids
            if len(sides) > 1:
                return ProcessorTemplate(sides[0], sides[-1])
    return ProcessorTemplate()


def _ids_of(piece: Any, step: Tree) -> list[int] | None:
    """None for the piece that stands for the text."""
    match piece:
        case {"ids": list(ids)}:  # layout 2.0
            return ids
        case {"SpecialToken": {"id": str(name)}}:
            tokens = expect(step.get("special_tokens"), dict, "the template's special_tokens")
            what = f"the template's {brief(name)}"
            return expect(expect(tokens.get(name), dict, what).get("ids"), list, what)
    return None


def with_template(post_processor: Any, template: ProcessorTemplate, model: Model) -> Tree | None:
    """The post-processor in layout 1.0, with this template in place of any that it has."""
    steps = [s for s in steps_of(post_processor, "processors") if s.get("type") == "ByteLevel"]
    if template.opening or template.closing:
        steps.append(_template_step(template, model))
    if len(steps) > 1:
        return {"type": "Sequence", "processors": steps}
    return steps[0] if steps else None


def _template_step(template: ProcessorTemplate, model: Model) -> Tree:
    def pieces(sequence: str, type_id: int) -> list[Tree]:
        before, after = (
            [{"SpecialToken": {"id": model.name_of(i), "type_id": type_id}} for i in side]
            for side in template
        )
        return [*before, {"Sequence": {"id": sequence, "type_id": type_id}}, *after]

    ids = {model.name_of(i): i for side in template for i in side}
    return {
        "type": "TemplateProcessing",
        "single": pieces("A", 0),
        "pair": pieces("A", 0) + pieces("B", 1),
        "special_tokens": {
            name: {"id": name, "ids": [i], "tokens": [name]} for name, i in ids.items()
        },
    }
