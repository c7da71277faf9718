"""A tokenizer's chat template, and the variables that `transformers` gives it."""

import os
from pathlib import Path

from tokenmill import limits
from tokenmill.errors import InputError
from tokenmill.runtime import files
from tokenmill.tokenizer.formats import hf_config
from tokenmill.tokenizer.model import Model

# The tags mark the targets for tools that need that. Here they change nothing.
CHATML = """\
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n' }}
    {%- if message.role == 'assistant' %}
        {%- generation %}{{ message.content + '<|im_end|>' }}{% endgeneration %}
    {%- else %}
        {{- message.content + '<|im_end|>' }}
    {%- endif %}
    {{- '\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
{%- endif %}
"""


def read_template(name: str, folder: Path) -> str:
    """`name` is a file, whose relative path starts at `folder`, or `chatml`."""
    path = folder / os.path.expanduser(name)
    if os.path.isfile(path):
        return files.read_text(path, limits.TEMPLATE_BYTES)
    if name.lower() == "chatml":
        return CHATML
    raise InputError(f"--chat-template takes a file of Jinja or chatml; there is no file {name!r}")


def template_of(model: Model) -> tuple[str, dict[str, str]]:
    """The template, and the special tokens by the names under which it may use them."""
    config = hf_config.of(model)
    extra = config.get("extra_special_tokens")
    names = {key: config[key] for key in config if key.endswith("_token")}
    names |= extra if isinstance(extra, dict) else {}
    tokens = {name: hf_config.named_token(names, name) for name in sorted(names)}
    return _source(config.get("chat_template")), {
        name: token for name, token in tokens.items() if isinstance(token, str)
    }


def _source(stated: object) -> str:
    """Of several named templates, `transformers` takes `tool_use` for a row that has tools."""
    if isinstance(stated, list):
        stated = {e.get("name"): e.get("template") for e in stated if isinstance(e, dict)}
    named = stated if isinstance(stated, dict) else {"default": stated}
    usual, for_tools = named.get("default"), named.get("tool_use")
    if not isinstance(usual, str):
        raise InputError(
            "the tokenizer has no chat template; give --chat-template chatml, or a file of Jinja"
        )
    if not isinstance(for_tools, str):
        return usual
    # Jinja drops the last newline of a source, and the first one after a tag.
    first, second = (source.removesuffix("\n") for source in (for_tools, usual))
    return f"{{% if tools is not none %}}\n{first}{{%+ else %}}\n{second}{{%+ endif %}}"
