"""A sandboxed Jinja environment whose output keeps the origin of every character.

Each template's syntax tree is rewritten so that literals and printed values become `Traced`
strings, which Jinja handles as any other string and `concat` joins with their origins intact.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, cast

from jinja2 import (
    BaseLoader,
    StrictUndefined,
    Template,
    TemplateSyntaxError,
    nodes,
    pass_context,
    pass_environment,
)
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from promptkit.framing.templates import limits
from promptkit.records.text import UNKNOWN, Origin, OriginKind, Segment, Text

_Piece = tuple[str, Origin]

# None is an identifier, so no template can name them.
_MARK, _CONCAT, _EACH, _WEIGH = "<mark>", "<concat>", "<each>", "<weigh>"


class Traced(str):
    """A string with its origins. String methods return plain strings, which have none."""

    _pieces: tuple[_Piece, ...] = ()

    def __str__(self) -> str:
        return self  # Jinja calls str() on everything it prints


def with_origins(value: Any) -> Any:
    """A value for a template, in which each `Text` acts as the string that it is."""
    if isinstance(value, Text):
        return _traced((segment.text, segment.origin) for segment in value.segments)
    if type(value) is dict:
        return {key: with_origins(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(with_origins, value))
    return value


def to_text(rendered: str) -> Text:
    runs = groupby((piece for piece in _pieces(rendered, UNKNOWN) if piece[0]), key=lambda piece: piece[1])
    return Text(
        segments=tuple(Segment(text="".join(text for text, _ in run), origin=origin) for origin, run in runs)
    )


def _traced(pieces: Iterable[_Piece]) -> Traced:
    kept = tuple(pieces)
    texts = [text for text, _ in kept]
    limits.spend(sum(map(len, texts)) + len(texts))
    traced = Traced("".join(texts))
    traced._pieces = kept
    return traced


def _pieces(value: Any, otherwise: Origin) -> tuple[_Piece, ...]:
    if isinstance(value, Text):
        value = with_origins(value)
    if isinstance(value, Traced) and value._pieces:
        return value._pieces
    return ((str.__str__(str(value)), otherwise),)


def _concat(values: Iterable[Any]) -> Traced:
    return _traced(piece for value in values for piece in _pieces(value, UNKNOWN))


@lru_cache(maxsize=4096)
def _origin(kind: OriginKind, source: str, label: str) -> Origin:
    return Origin(kind=kind, source=source, label=label)


@pass_context  # which keeps Jinja from folding the result into a plain constant
def _mark(_context: object, value: Any, kind: OriginKind, source: str, label: str) -> Traced:
    """Give an origin to whatever part of a value has none."""
    origin = _origin(kind, source, label)
    return _traced((text, origin if known is UNKNOWN else known) for text, known in _pieces(value, origin))


def _trim(value: Any, chars: str | None = None) -> Traced:
    whole = _concat([value])
    start, end = len(whole) - len(whole.lstrip(chars)), len(whole.rstrip(chars))
    kept, offset = [], 0
    for text, origin in whole._pieces:
        kept.append((text[max(start - offset, 0) : max(end - offset, 0)], origin))
        offset += len(text)
    return _traced(kept)


@pass_environment
def _join(environment: Any, value: Iterable[Any], d: str = "", attribute: str | int | None = None) -> Traced:
    """Jinja's `join`, with Jinja's names for the arguments."""
    members = value if attribute is None else map(make_attrgetter(environment, attribute), value)
    return _concat([part for member in members for part in (d, member)][1:])


class _Marker(NodeTransformer):
    """Rewrites one template so that all it prints is marked."""

    def __init__(self, path: str, name: str | None, filename: str | None) -> None:
        self._path, self._name, self._filename = path, name, filename

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        if isinstance(node, nodes.FilterBlock | nodes.EvalContextModifier):
            tag = "filter" if isinstance(node, nodes.FilterBlock) else "autoescape"
            cause = f"a {{% {tag} %}} block would lose the origins of its text; filter single values instead"
            raise TemplateSyntaxError(cause, node.lineno, self._name, self._filename)
        if isinstance(node, nodes.Const) and isinstance(node.value, str):
            return self._marked(node, node)
        if isinstance(node, nodes.Output):
            return nodes.Output(list(self._each_marked(node.nodes)), lineno=node.lineno)
        if isinstance(node, nodes.Concat):
            return _filtered(nodes.List(list(self._each_marked(node.nodes)), lineno=node.lineno), _CONCAT)
        node = self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _filtered(cast(nodes.Expr, node.iter), _EACH)
        if isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and getattr(node, "ctx", "load") == "load":
            return _filtered(node, _WEIGH)
        return node

    def _each_marked(self, expressions: Iterable[nodes.Expr]) -> Iterator[nodes.Expr]:
        for expression in expressions:
            yield self._marked(self.visit(expression), expression)

    def _marked(self, value: nodes.Expr, written: nodes.Expr) -> nodes.Expr:
        label = _variable(written)
        if not label and (names := dict.fromkeys(name.name for name in written.find_all(nodes.Name))):
            label = "derived from " + ", ".join(names)
        return _filtered(
            value, _MARK, "runtime" if label else "template", f"{self._path}:{written.lineno}", label
        )


def _variable(expression: nodes.Node) -> str:
    """`user.name` for an expression that only looks up a value, else nothing."""
    if isinstance(expression, nodes.Name):
        return expression.name
    if isinstance(expression, nodes.Getattr | nodes.Getitem) and (owner := _variable(expression.node)):
        return f"{owner}.{expression.attr}" if isinstance(expression, nodes.Getattr) else f"{owner}[…]"
    return ""


def _filtered(value: nodes.Expr, name: str, *arguments: str) -> nodes.Expr:
    constants = [nodes.Const(argument) for argument in arguments]
    return nodes.Filter(value, name, constants, [], None, None, lineno=value.lineno)


class TracingEnvironment(ImmutableSandboxedEnvironment):
    """Renders to `Traced` strings, whose origins name each template as `prefix` plus its name."""

    concat = staticmethod(_concat)
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, loader: BaseLoader, prefix: str) -> None:
        super().__init__(loader=loader, undefined=StrictUndefined, keep_trailing_newline=True)
        self.filters = {name: limits.limited(name, function) for name, function in self.filters.items()}
        self.filters.update({_MARK: _mark, _CONCAT: _concat, "trim": _trim, "join": _join})
        self.filters.update({_EACH: limits.each, _WEIGH: limits.weighed})
        self._prefix = prefix

    def _parse(self, source: str, name: str | None, filename: str | None) -> nodes.Template:
        tree = super()._parse(source, name, filename)
        _Marker(f"{self._prefix}{name}", name, filename).visit(tree)
        tree.set_environment(self)
        return tree

    def getattr(self, obj: Any, attribute: str) -> Any:
        found = super().getattr(obj, attribute)
        return found if type(obj) is dict else with_origins(found)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, LoopContext) and args:  # the next level of a recursive loop
            args = (limits.each(args[0]), *args[1:])
        owner = getattr(function, "__self__", None)
        if isinstance(owner, str | int) or function is self.globals["lipsum"]:
            limits.foresee(function.__name__, [owner, *args, *kwargs.values()])
        return limits.paid_for(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        limits.foresee(operator, [left, right])
        return limits.paid_for(super().call_binop(context, operator, left, right))

    def wrap_str_format(self, value: Any) -> Any:
        function = super().wrap_str_format(value)
        return function and limits.limited("format", function, value.__self__)

    def get_template(self, *args: Any, **kwargs: Any) -> Template:
        limits.spend(limits.INCLUDE)
        return super().get_template(*args, **kwargs)
