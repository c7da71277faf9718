"""Imports point one way."""

import ast
import graphlib
from pathlib import Path

import pytest

import tokenmill

PACKAGE = Path(tokenmill.__file__).parent
# From the bottom up. A package imports only from those before it.
ORDER = (
    "_kernel errors limits units options runtime hub tokenizer chat sources corpus training "
    "tokenized dataset verify card compare build api cli"
)
LEVELS = {name: level for level, name in enumerate(ORDER.split())}
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): text
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("__")
    for text in [path.read_text()]
}


def imports(source, modules):
    """The modules of tokenmill that a source imports, late imports too."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for top, _, name in (name.partition(".") for name in names):
            if top == "tokenmill" and name not in ("", "__version__"):
                yield name if name in modules else name.rpartition(".")[0] or name


def check(sources):
    graph = {module: set(imports(source, sources)) for module, source in sources.items()}
    for module, needs in graph.items():
        for need in needs:
            assert LEVELS[need.split(".")[0]] <= LEVELS[module.split(".")[0]], (module, need)
    graphlib.TopologicalSorter(graph).prepare()


def test_no_module_imports_from_above_or_in_a_circle():
    assert {module.split(".")[0] for module in SOURCES} == LEVELS.keys() - {"_kernel"}
    check(SOURCES)


def test_the_check_can_fail():
    with pytest.raises(AssertionError):
        check({"verify.a": "def f():\n from tokenmill.card import x"})
    with pytest.raises(graphlib.CycleError):
        check(
            {
                "sources.a": "from tokenmill.sources import b",
                "sources.b": "import tokenmill.sources.a",
            }
        )
