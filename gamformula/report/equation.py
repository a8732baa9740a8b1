"""Write an expression as an equation, in plain text and in LaTeX."""

import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gamformula.formula.data.columns import Level, level_name
from gamformula.formula.syntax.parser import quote_name
from gamformula.numerics.symbols import (
    Among,
    Call,
    Cases,
    Expression,
    Foreign,
    Name,
    Named,
    Number,
    Pieces,
    Polynomial,
    logic,
)
from gamformula.report import latex
from gamformula.report.formats import format_value
from gamformula.report.markup import WIDTH
from gamformula.report.writing import POWER, PRODUCT, RELATION, SUM, Writer, Written

LINK = "eta"


@dataclass(frozen=True, eq=False, repr=False)
class Equation:
    """A fitted function of the raw columns. It prints as text, and shows as LaTeX in a notebook."""

    _mean: Named
    _digits: int | None

    def __repr__(self) -> str:
        return _Text(self._digits).document(self._mean)

    def to_latex(self) -> str:
        """Return the equation as a fragment of LaTeX that needs no package."""
        return _Latex(self._digits).document(self._mean)

    def _repr_latex_(self) -> str:
        return self.to_latex()


class _Line(NamedTuple):
    """One case of a definition: the summands of its value, and where it holds."""

    summands: list[str]
    condition: str | None


class _Definitions(Writer):
    """Writes a tree as definitions: the whole first, and then each symbol that came up."""

    def __init__(self, digits: int | None) -> None:
        self._digits = digits
        self._symbols: dict[Expression, str] = {}
        self._counts: Counter[str] = Counter()
        self._pending: list[tuple[str, Named]] = []
        self._times: dict[str, str] = {}

    @abstractmethod
    def symbol(self, letter: str, count: int) -> str:
        """Write a symbol; the count is 0 for one that stands alone."""

    @abstractmethod
    def words(self, text: str, is_name: bool) -> str:
        """Write the name of a column, or a label as it was typed."""

    @abstractmethod
    def level(self, level: Level) -> str:
        """Write a level."""

    @abstractmethod
    def scientific(self, mantissa: str, exponent: int) -> Written:
        """Write a number that has a power of ten."""

    @abstractmethod
    def definition(self, symbol: str, title: str, lines: list[_Line]) -> str:
        """Lay out one definition."""

    @abstractmethod
    def remark(self, text: str) -> str:
        """Write a sentence."""

    def document(self, whole: Named) -> str:
        """Write every definition."""
        self._reserved = _names(whole)
        self.written(whole)
        parts = []
        for symbol, named in self._pending:  # the list grows as it is read
            lines = [self._line(*each) for each in _flattened(named.body, ())]
            parts.append(self.definition(symbol, format_value(named.title), lines))
        parts += [
            self.remark(format_value(f"{name} {text}.")) for name, text in self._times.items()
        ]
        return "\n\n".join(parts)

    def _line(self, conditions: tuple[Expression, ...] | None, value: Expression) -> _Line:
        value = value.in_powers() if isinstance(value, Polynomial) else value
        terms = value.args if isinstance(value, Call) and value.function == "+" else (value,)
        where = conditions and self.write(logic("and", conditions))
        return _Line(self.summands(terms), None if where is None else where or "")

    def call(self, node: Call) -> Written:
        match node:
            case Call(
                "and", (Call("<" | "<=", (Number(), x)) as low, Call("<" | "<=", (y, _)) as high)
            ) if x is y:
                rest = self.write(high).removeprefix(self.write(x, SUM))
                return Written(self.write(low) + rest, RELATION)
        return super().call(node)

    def other(self, node: Expression) -> Written:
        match node:
            case Number():
                return self._number(node)
            case Name(name, kind):
                if kind in ("date", "duration"):
                    self._times[name] = "counts days" + " since 1970-01-01" * (kind == "date")
                return Written(self.words(name, is_name=True))
            case Foreign(label):
                return Written(self.words(label, is_name=False))
            case Polynomial():
                return self.written(node.in_powers())
            case Among(key, levels):
                # Any further levels are other spellings of the first, which databases need.
                equals = self.operators.get("==", " == ")
                return Written(self.write(key, SUM) + equals + self.level(levels[0]), RELATION)
        if node not in self._symbols:
            named = node if isinstance(node, Named) else Named("h", "", node)
            self._symbols[node] = self._fresh(named.symbol)
            self._pending.append((self._symbols[node], named))
        return Written(self._symbols[node])

    def _fresh(self, letter: str) -> str:
        """Return a symbol that is not the name of a column. Single letters are numbered."""
        while True:
            self._counts[letter] += 1
            count = self._counts[letter] - (len(letter) > 1)
            if f"{letter}{count or ''}" not in self._reserved:
                return self.symbol(letter, count)

    def _number(self, node: Number) -> Written:
        text = repr(float(node.value) + 0.0).removesuffix(".0")
        if self._digits and node.estimate:
            text = f"{node.value:.{self._digits}g}"
        mantissa, _, exponent = text.partition("e")
        written = self.scientific(mantissa, int(exponent)) if exponent else Written(text)
        return written._replace(binding=SUM) if node.value < 0 else written


def _flattened(
    node: Expression, conditions: tuple[Expression, ...]
) -> Iterator[tuple[tuple[Expression, ...] | None, Expression]]:
    """Yield each value of nested cases with all its conditions, or None for "otherwise"."""
    node = node.cases() if isinstance(node, Pieces) else node
    if not isinstance(node, Cases) or (conditions and node.otherwise is not None):
        yield conditions, node
        return
    for condition, value in node.branches:
        yield from _flattened(value, (*conditions, condition))
    if node.otherwise is not None:
        yield None, node.otherwise


def _names(node: object) -> set[str]:
    """Return the columns that a tree reads."""
    found, pending = set(), [node]
    while pending:
        match pending.pop():
            case Name(name):
                found.add(name)
            case Expression() as part:
                pending += vars(part).values()
            case tuple() as parts:
                pending += parts
    return found


def _rows(summands: Sequence[str], room: int, length: Callable[[str], int] = len) -> list[str]:
    """Fill lines with whole summands."""
    rows = [summands[0]]
    for summand in summands[1:]:
        if length(rows[-1] + summand) < room:
            rows[-1] += f" {summand}"
        else:
            rows.append(summand)
    return rows


def _set_length(source: str) -> int:
    """Count roughly the signs that some LaTeX sets."""
    return len(re.sub(r"\\(mbox|mathrm|mathbf|left|right|frac)|(?<=\\)[a-z]+|[{}^_ ]", "", source))


class _Text(_Definitions):
    operators: ClassVar = {}
    templates: ClassVar = {
        "not": Written("not {atoms[0]}", RELATION),
        "negative": Written("-{atoms[0]}", SUM),
        "indicator": Written("({0})"),
        "^": Written("{atoms[0]}^{atoms[1]}", POWER),
        "%%": Written("{atoms[0]} %% {atoms[1]}", SUM),
        "plogis": Written("1 / (1 + exp(-{atoms[0]}))", PRODUCT),
        "pexp": Written("1 - exp(-{atoms[0]})", SUM),
    }

    def function(self, name: str, args: Sequence[str]) -> Written:
        return Written(f"{name}({', '.join(args)})")

    def symbol(self, letter: str, count: int) -> str:
        return f"{letter}{count or ''}"

    def words(self, text: str, is_name: bool) -> str:
        return format_value(quote_name(text) if is_name else text)

    def level(self, level: Level) -> str:
        return (
            json.dumps(level, ensure_ascii=False) if isinstance(level, str) else level_name(level)
        )

    def scientific(self, mantissa: str, exponent: int) -> Written:
        return Written(f"{mantissa}e{exponent}")

    def definition(self, symbol: str, title: str, lines: list[_Line]) -> str:
        head = [f"# {title}"] if title else []
        if lines[0].condition == "":
            first, *others = _rows(lines[0].summands, WIDTH - len(symbol) - 3)
            return "\n".join([*head, f"{symbol} = {first}", *(f"    {row}" for row in others)])
        conditions = ["otherwise:" if e.condition is None else f"if {e.condition}:" for e in lines]
        width = min(max(map(len, conditions)), 70)
        pairs = zip(conditions, lines, strict=True)
        rows = [f"    {condition:<{width}} {' '.join(line.summands)}" for condition, line in pairs]
        return "\n".join([*head, f"{symbol} =", *rows])

    def remark(self, text: str) -> str:
        return f"# {text}"


class _Latex(_Definitions):
    brackets = r"\left({}\right)"
    operators: ClassVar = {
        **{"*": r" \cdot ", "<=": r" \leq ", ">=": r" \geq ", "==": " = ", "!=": r" \neq "},
        **{"and": r",\ ", "or": r" \mbox{ or } "},
    }
    templates: ClassVar = {
        "not": Written(r"\mbox{{not }} {atoms[0]}", RELATION),
        "negative": Written("-{atoms[0]}", SUM),
        "indicator": Written(r"\mathbf{{1}}\left[{0}\right]"),
        "/": Written(r"\frac{{{0}}}{{{1}}}", POWER),
        "^": Written("{{{atoms[0]}}}^{{{1}}}", POWER),
        "%%": Written(r"{atoms[0]} \bmod {atoms[1]}", SUM),
        "sqrt": Written(r"\sqrt{{{0}}}"),
        "abs": Written(r"\left|{0}\right|"),
        "floor": Written(r"\left\lfloor {0}\right\rfloor"),
        "ceiling": Written(r"\left\lceil {0}\right\rceil"),
        "plogis": Written(r"\frac{{1}}{{1 + \exp(-{atoms[0]})}}", POWER),
        "pexp": Written(r"1 - \exp(-{atoms[0]})", SUM),
        "pnorm": Written(r"\Phi({0})"),
    }
    # An array cannot break across pages, so a longer one is set in parts.
    _ROWS_PER_PART = 24
    # The signs that fit on a line of a plain article.
    _ROOM = 48

    def function(self, name: str, args: Sequence[str]) -> Written:
        return Written(rf"\mathrm{{{name}}}({', '.join(args)})")

    def symbol(self, letter: str, count: int) -> str:
        sign = {LINK: r"\eta", "mean": r"\mu"}.get(letter, letter)
        return f"{sign}_{{{count}}}" if count else sign

    def words(self, text: str, is_name: bool) -> str:
        return rf"\mbox{{{latex.escape(format_value(text))}}}"

    def level(self, level: Level) -> str:
        return self.words(level_name(level), is_name=False)

    def scientific(self, mantissa: str, exponent: int) -> Written:
        return Written(rf"{mantissa} \cdot 10^{{{exponent}}}", PRODUCT)

    def definition(self, symbol: str, title: str, lines: list[_Line]) -> str:
        rows = []
        for summands, condition in lines:
            first, *others = _rows(summands, self._ROOM, _set_length)
            where = (
                r"\mbox{otherwise:}"
                if condition is None
                else condition and rf"\mbox{{if }} {condition}\mbox{{:}}"
            )
            values = [first, *(rf"\quad {{}} {row}" for row in others)]
            if where and _set_length(where + first) > self._ROOM:
                rows += [where, *(rf"\qquad {row}" for row in values)]
            else:
                rows += [rf"{where} \quad {first}" if where else first, *values[1:]]
        starts = range(0, len(rows), self._ROWS_PER_PART)
        parts = [" \\\\\n".join(rows[at : at + self._ROWS_PER_PART]) for at in starts]
        shape = r"\begin{array}[t]{@{}l}%s\end{array}"
        if lines[0].condition != "":
            shape = r"\left\{\begin{array}{l}%s\end{array}\right."
        arrays = (rf"\[ {symbol} = {shape % part} \]" for part in parts)
        return "\n".join([*[self.remark(f"{title}:")] * bool(title), *arrays])

    def remark(self, text: str) -> str:
        return rf"\noindent {latex.escape(text)}"
