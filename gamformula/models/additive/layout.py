"""Where each term's coefficients are among those of a model."""

from dataclasses import dataclass

from gamformula.terms.base import INTERCEPT
from gamformula.terms.design import Design


@dataclass(frozen=True, eq=False)
class Layout:
    """The coefficients come in parts: one parametric block for each term, then the smoothers.

    ``parts`` gives the positions for the intercept and each term, its block first.
    """

    parts: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, design: Design) -> "Layout":
        """Lay out a design. Columns that only fill gaps come last, to be the ones found aliased."""
        terms, constant = design.terms, [INTERCEPT] * design.intercept
        blocks = constant + sorted(terms, key=lambda label: terms[label].fills_gaps)
        positions = {label: at for at, label in enumerate(blocks)}
        parts: dict[str, tuple[int, ...]] = dict.fromkeys(constant, (0,))
        start = len(blocks)
        for label, term in terms.items():
            own = range(start, start := start + len(term.smoother_names))
            parts[label] = (positions[label], *own)
        return cls(parts)

    @property
    def blocks(self) -> list[str]:
        """The labels of the parametric blocks, in their order."""
        return sorted(self.parts, key=self.block)

    def after(self, blocks: int, smoothers: int) -> "Layout":
        """Return it with the ``block`` and ``smoothers`` of a model that has others before them."""
        pairs = self.parts.items()
        return Layout({k: (v[0] + blocks, *(at + smoothers for at in v[1:])) for k, v in pairs})

    def block(self, label: str) -> int:
        """Return the position of a term's parametric block."""
        return self.parts[label][0]

    def smoothers(self, label: str) -> list[int]:
        """Return the positions of a term's smoothers among all the smoothers."""
        return [at - len(self.parts) for at in self.parts[label][1:]]
