"""Imports point one way."""

import ast
from pathlib import Path

import tokenmill

PACKAGE = Path(tokenmill.__file__).parent
LEVELS = {"cli": 6, "build": 5, "card": 4, "verify": 4, "tokenized": 3, "tokenizer": 2, "text": 1}


def wrong_imports(package, source):
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            if node.level:
                yield "a relative import"
        for name in names:
            top, _, rest = name.partition(".")
            target = rest.partition(".")[0]
            is_public_name = target in ("Tokenizer", "get_batch", "load_tokens")
            is_upward = target != package and LEVELS.get(target, -1) >= LEVELS.get(package, 0)
            if top == "tokenmill" and (is_upward or is_public_name):
                yield name


def test_no_module_imports_from_its_own_level_or_above():
    paths = set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}
    packages = {path: path.relative_to(PACKAGE).parts[0] for path in paths}
    assert set(packages.values()) >= set(LEVELS)
    assert [
        (path, name) for path in paths for name in wrong_imports(packages[path], path.read_text())
    ] == []


def test_the_check_can_fail():
    assert list(wrong_imports("card", "def f():\n from tokenmill.verify import x"))
    assert list(wrong_imports("files.py", "from tokenmill import text"))
    assert not list(wrong_imports("card", "import tokenmill.tokenizer.model"))
