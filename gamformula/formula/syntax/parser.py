"""Parse the text of a formula or an expression into a tree, with R's precedence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from gamformula.errors import FormulaError
from gamformula.formula.syntax.blame import Blame, underline

MAX_LENGTH = 50_000
MAX_DEPTH = 60

Kind: TypeAlias = Literal[
    "name", "constant", "dot", "call", "keyword", "list", "group", "unary", "chain"
]

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
# A package's name is dropped, but for mgcv's s(), which does not mean what gam's does.
MGCV = "mgcv::"
_MGCV_SMOOTH = rf"{MGCV}s(?=\s*\()"
_TOKEN = re.compile(
    rf"""(?P<space>\s+|(?!{_MGCV_SMOOTH})\w+::(?=\w))
    |(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{_MGCV_SMOOTH}|{_NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|&&|\|\||[-+*/^:~|&!<>%=,()\[\]])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NULL": None, "None": None}
_SYNONYMS = {
    **{"||": "|", "or": "|", "&&": "&", "and": "&", "not": "!"},
    **{"in": "%in%", "**": "^", "%": "%%", "//": "%/%"},
}
_LEVELS = ("~", "| || or", "& && and", "< <= > >= == != in", "+ -", "* / % //", "%in% %% %/%", ":")
_INFIX = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_SIGN = len(_LEVELS)
_INFIX |= {"^": _SIGN + 1, "**": _SIGN + 1}
_PREFIX = {"~": 1, "!": _INFIX["<"], "not": _INFIX["<"], "+": _SIGN, "-": _SIGN}
_ADVICE = {
    "$": "Name the column alone, and pass its table as data.",
    "[": "Indexing is not supported: name a column, and choose rows with subset=.",
    "=": "To compare, write ==.",
    **dict.fromkeys("`'\"", "This quote is never closed."),
}


@dataclass(frozen=True, eq=False)
class Node:
    """One part of an expression.

    ``value`` is the name (also of a function or keyword), the constant, the operator, or for a
    chain such as ``a + b - c`` the operators between its ``args``. ``label`` is the text with
    Python's spacing, and ``start`` and ``end`` locate it in what was typed.
    """

    kind: Kind
    value: Any
    args: tuple["Node", ...]
    label: str
    start: int
    end: int
    depth: int = 1

    def is_call(self, name: str) -> bool:
        """Whether this is a call of the function ``name``."""
        return self.kind == "call" and self.value == name

    def has_operator(self, symbol: str) -> bool:
        """Whether this is an operation that uses ``symbol``."""
        return (self.kind == "chain" and symbol in self.value) or (
            self.kind == "unary" and symbol == self.value
        )

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all within it, from left to right."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def blame(self, text: str, named: bool = True) -> Blame:
        """Return a context in which errors point at this part of ``text``."""
        return Blame(text, self.start, self.end, self.label if named else "")

    def error(self, text: str, message: str) -> FormulaError:
        """Return an error that points at this part of ``text``."""
        return FormulaError(message + underline(text, self.start, self.end))


def quote_name(name: str) -> str:
    """Write a column's name as a formula needs it: in backticks unless it is a plain word."""
    if re.fullmatch(_NAME, name) and name not in (*_WORDS, ".", "not"):
        return name
    return "`" + re.sub(r"(`|\\(?=[`\\]|\Z))", r"\\\1", name) + "`"


@lru_cache(maxsize=512)
def parse(text: str) -> Node:
    """Return the tree of a formula or an expression."""
    if len(text) > MAX_LENGTH:
        message = f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        raise FormulaError(message + underline(text, MAX_LENGTH, MAX_LENGTH + 1))
    parser = _Parser(text)
    tree = parser.expression(0, depth=1)
    parser.expect("")
    return tree


class _Token(NamedTuple):
    kind: str | None
    text: str
    start: int
    end: int


class _Parser:
    """A precedence-climbing parser. Operators of one level form a chain, so sums stay shallow."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = (_Token(m.lastgroup, m.group(), *m.span()) for m in _TOKEN.finditer(text))
        self.tokens = [token for token in tokens if token.kind != "space"]
        self.tokens.append(_Token("end", "", len(text), len(text)))
        self.position = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self) -> _Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def expect(self, symbol: str) -> None:
        if self.next.text != symbol:
            raise self.unexpected(f"an operator or {symbol!r}" if symbol else "an operator")
        self.take()

    def unexpected(self, expected: str) -> FormulaError:
        token = self.next
        found = repr(token.text[:40]) if token.text else "the end of the formula"
        odd_name = token.kind in ("name", "number", "stray")
        backticks = "Put a name that has spaces or symbols in `backticks`." if odd_name else ""
        message = f"Expected {expected}, but found {found}. {_ADVICE.get(token.text, backticks)}"
        return FormulaError(message.strip() + underline(self.text, token.start, token.end))

    def check_depth(self, depth: int, start: int) -> None:
        if depth > MAX_DEPTH:
            message = f"Brackets and operators are nested more than {MAX_DEPTH} deep."
            raise FormulaError(message + underline(self.text, start, start + 1))

    def node(self, kind: Kind, value: Any, args: list[Node], label: str, start: int) -> Node:
        """Make a node that ends with the last token taken."""
        depth = 1 + max((arg.depth for arg in args), default=0)
        self.check_depth(depth, start)
        end = self.tokens[self.position - 1].end
        return Node(kind, value, tuple(args), label, start, end, depth)

    def expression(self, lowest: int, depth: int) -> Node:
        """Read an operand, and then operators of level ``lowest`` or higher."""
        self.check_depth(depth, self.next.start)
        left = self.operand(depth)
        while (level := _INFIX.get(self.next.text, -1)) >= lowest:
            args, operators, words = [left], [], [left.label]
            while _INFIX.get(self.next.text) == level:
                symbol = self.take().text
                # A power groups from the right, and its exponent may have a sign.
                args.append(self.expression(min(level + 1, _SIGN), depth + 1))
                operators.append(_SYNONYMS.get(symbol, symbol))
                words += [symbol if level >= _INFIX[":"] else f" {symbol} ", args[-1].label]
            left = self.node("chain", tuple(operators), args, "".join(words), left.start)
        return left

    def operand(self, depth: int) -> Node:
        kind, text, start, _ = self.next
        if kind in ("symbol", "stray", "end") and text not in (*_PREFIX, "(", "["):
            raise self.unexpected("a name or a number")
        self.take()
        if text in _PREFIX:
            arg = self.expression(_PREFIX[text], depth + 1)
            label = text + " " * (text in ("not", "~")) + arg.label
            return self.node("unary", _SYNONYMS.get(text, text), [arg], label, start)
        if kind == "symbol":
            return self.brackets(text, start, depth)
        if kind == "name" and self.next.text == "(":
            self.take()
            args = self.arguments(")", depth)
            return self.node(
                "call", text.removeprefix(MGCV), args, f"{text}({_joined(args)})", start
            )
        if kind in ("number", "string") or text in _WORDS:
            return self.node("constant", _constant(kind, text), [], text, start)
        if text == ".":
            return self.node("dot", text, [], text, start)
        name = re.sub(r"\\([`\\])", r"\1", text[1:-1]) if kind == "quoted" else text
        return self.node("name", name, [], quote_name(name), start)

    def brackets(self, opening: str, start: int, depth: int) -> Node:
        """Read a group in parentheses, or a Python list or tuple."""
        closing = ")" if opening == "(" else "]"
        args = self.arguments(closing, depth)
        is_group = opening == "(" and len(args) == 1
        label = opening + _joined(args) + closing
        return self.node("group" if is_group else "list", None, args, label, start)

    def arguments(self, closing: str, depth: int) -> list[Node]:
        args = []
        while self.next.text != closing:
            if self.next.kind == "name" and self.tokens[self.position + 1].text == "=":
                name, _ = self.take(), self.take()
                value = self.expression(1, depth + 1)
                keyword = name.text.lower().replace(".", "_")
                label = f"{name.text}={value.label}"
                args.append(self.node("keyword", keyword, [value], label, name.start))
            else:
                args.append(self.expression(1, depth + 1))
            if self.next.text != ",":
                break
            self.take()
        self.expect(closing)
        return args


def _joined(args: list[Node]) -> str:
    return ", ".join(arg.label for arg in args)


def _constant(kind: str | None, text: str) -> bool | int | float | str | None:
    if kind == "string":
        return re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])
    if kind == "number":
        number = float(text.removesuffix("L"))
        return int(number) if number.is_integer() and number <= 2**53 else number
    return _WORDS[text]
