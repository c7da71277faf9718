"""Watches what a template does with placeholders, to learn for which contents they can stand.

A content here is not empty and has no white space at its edges. The template's syntax tree is
rewritten so that every operation shows its operands first. Copying, joining, trimming and asking
for the type treat all contents alike. Searching for a fixed string treats alike all contents that
lack it, so that string is noted as a needle. Any other use may depend on the content.
"""

from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

OPEN, CLOSE = "\ue000", "\ue001"  # private characters, around a placeholder's number

_TYPE_TESTS = "defined undefined none string mapping iterable sequence number boolean true false"
_HARMLESS = {*(f"is {name}" for name in _TYPE_TESTS.split()), "is empty", "default", "d"}
_HARMLESS_TO_TEXT = {"print", "string"}
_MAKE_MARKUP = {"safe", "e", "escape", "forceescape"}  # markup escapes what is then added to it
_HARMLESS_TO_COLLECTIONS = {
    *("subscript", "iterate", "length", "first", "last", "list", "reverse"),
    *("get", "items", "keys", "values"),
}
_FUNCTIONS = {"range", "namespace", "raise_exception", "strftime_now"}
_TRIMS = {"trim", "strip", "lstrip", "rstrip"}
_SEARCHES = {"in", "startswith", "endswith", "split", "rsplit", "replace"}


def placeholder(number: int) -> str:
    return f"{OPEN}{number}{CLOSE}"


class Watcher:
    def __init__(self) -> None:
        self.needles: set[str] = set()
        self.depends_on_content = False

    def reset(self) -> None:
        self.needles, self.depends_on_content = set(), False

    def rewritten(self, sandbox: jinja2.Environment, tree: nodes.Template) -> nodes.Template:
        sandbox.filters["watched"] = self._see
        rewritten: nodes.Template = _Rewriter().visit(tree)
        rewritten.set_environment(sandbox)
        return rewritten

    def _see(self, value: Any, use: str, *arguments: Any) -> Any:
        if use in _MAKE_MARKUP:
            self.depends_on_content = True
        elif use not in _HARMLESS and _holds_placeholder(value):
            suits = self._suits_text if isinstance(value, str) else self._suits_collection
            self.depends_on_content |= not suits(value, use, arguments[0] if arguments else None)
        return value

    def _suits_text(self, text: str, use: str, argument: object) -> bool:
        if use in _HARMLESS_TO_TEXT or (use in _TRIMS and argument is None):
            return True
        if not isinstance(argument, str):
            return use == "==" and not _holds_placeholder(argument)
        if any(character in argument for character in OPEN + CLOSE) or argument.isdigit():
            return False
        if use in _TRIMS:
            self.needles.update("".join(argument.split()))
            return True
        if use == "==" and not argument.strip():
            return True
        self.needles.add(argument)
        if use == "==":
            return text.count(OPEN) == 1 and text[0] == OPEN and text[-1] == CLOSE
        # The string must not be found across the edge of a content either.
        edges = (
            argument[:cut] + OPEN in text or CLOSE + argument[cut:] in text
            for cut in range(1, len(argument))
        )
        return use in _SEARCHES and CLOSE + OPEN not in text and not any(edges)

    def _suits_collection(self, collection: object, use: str, argument: object) -> bool:
        if use in ("selectattr", "rejectattr"):
            return argument == "role"
        if use == "in":
            return isinstance(collection, dict)
        if use == "==":
            return not argument or isinstance(argument, str)
        if use == "join":
            return isinstance(collection, list) and all(isinstance(x, str) for x in collection)
        return use in _HARMLESS_TO_COLLECTIONS


def _holds_placeholder(value: object) -> bool:
    if isinstance(value, str):
        return OPEN in value
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return any(map(_holds_placeholder, value))
    # What else a template can get hold of, such as a generator, cannot be looked into.
    return not isinstance(value, int | float | range | jinja2.Undefined | None)


def _watched(operand: nodes.Expr, use: str, *arguments: nodes.Expr) -> nodes.Expr:
    shown = [nodes.Const(use), *arguments]
    return nodes.Filter(operand, "watched", shown, [], None, None, lineno=operand.lineno)


class _Rewriter(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if (measured := _compared_with_zero(node)) and measured.node:
            measured.node = _watched(self.visit(measured.node), "is empty")
            return node
        node = super().generic_visit(node)
        match node:
            case nodes.Output() | nodes.Concat():
                node.nodes = [_watched(child, "print") for child in node.nodes]
            case nodes.For(iter=nodes.Expr() as items):
                node.iter = _watched(items, "iterate")
            case nodes.Assign(target=nodes.Tuple(), node=nodes.Expr() as items):
                node.node = _watched(items, "iterate")
            case nodes.Getitem():
                node.node = _watched(node.node, "subscript")
                if not isinstance(node.arg, nodes.Slice):
                    node.arg = _watched(node.arg, "other")
            case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne") as right]):
                left = node.expr
                node.expr = _watched(left, "==", right.expr)
                right.expr = _watched(right.expr, "==", left)
            case nodes.Compare(ops=[nodes.Operand(op="in" | "notin") as right]):
                right.expr = _watched(right.expr, "in", node.expr)
                node.expr = _watched(node.expr, "other")
            case nodes.Filter() | nodes.Test():
                assert node.node
                use = f"is {node.name}" if isinstance(node, nodes.Test) else node.name
                node.node = _watched(node.node, use, *node.args[:1])
                if node.name not in ("default", "d"):
                    _watch_arguments(node)
            case nodes.Call(node=nodes.Getattr() as method):
                method.node = _watched(method.node, method.attr, *node.args[:1])
                _watch_arguments(node)
            case nodes.Compare() | nodes.Operand(op="lt" | "lteq" | "gt" | "gteq"):
                node.expr = _watched(node.expr, "other")
            case nodes.Mod() | nodes.Mul() | nodes.Sub():
                node.left, node.right = _watched(node.left, "other"), _watched(node.right, "other")
        return node


def _watch_arguments(node: nodes.Call | nodes.Filter | nodes.Test) -> None:
    node.args = [_watched(argument, "other") for argument in node.args]
    for keyword in node.kwargs:
        keyword.value = _watched(keyword.value, "other")


def _compared_with_zero(node: nodes.Node) -> nodes.Filter | None:
    """The filter in `x | length > 0`, which only asks whether x is empty."""
    match node:
        case nodes.Compare(
            expr=nodes.Filter(name="length") as length,
            ops=[nodes.Operand(expr=nodes.Const(value=0))],
        ):
            return length
    return None


def is_watchable(tree: nodes.Template) -> bool:
    """False for the rare constructs whose operands the rewriting does not reach."""
    functions = {*_FUNCTIONS, *(macro.name for macro in tree.find_all(nodes.Macro))}
    for node in tree.find_all(nodes.Node):
        match node:
            case (
                nodes.Filter(node=None)
                | nodes.Compare(ops=[_, _, *_])
                | nodes.EvalContextModifier()
            ):
                return False
            case nodes.Filter() | nodes.Test() | nodes.Call() if node.dyn_args or node.dyn_kwargs:
                return False
            case nodes.Call(node=nodes.Getattr()):
                pass
            case nodes.Call() if getattr(node.node, "name", None) not in functions:
                return False
            case nodes.Pair() if not isinstance(node.key, nodes.Const):
                return False
    return True
