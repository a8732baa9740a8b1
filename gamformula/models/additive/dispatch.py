"""Send a call of ``gam`` to the fit of one predictor, of several, or of a Dask table."""

from typing import Any

from narwhals.dependencies import is_dask_dataframe

from gamformula.families.several.base import Several
from gamformula.models.additive.fitting import Learned, estimate
from gamformula.models.additive.partitioned.blocked import estimate_in_blocks, suits_blocks
from gamformula.models.additive.partitioned.fitting import estimate_partitioned
from gamformula.models.additive.several.fitting import estimate_several
from gamformula.models.additive.several.reading import other_formulas
from gamformula.models.additive.state import FitState
from gamformula.models.response import family_of


def fit_state(formula: str, arguments: dict[str, Any], may_block: bool = False) -> FitState:
    """Fit ``formula``, given all the other arguments of ``gam`` by name.

    If it ``may_block``, a large table in memory is summed a block at a time, as Dask's are.
    """
    family = family_of(formula, arguments["family"], arguments["link"])
    if is_dask_dataframe(arguments["data"]):
        return estimate_partitioned(formula, arguments, family)
    if other_formulas(formula, arguments) or isinstance(family, Several):
        return estimate_several(formula, arguments, family)
    learned = Learned.of(formula, arguments)
    return (estimate_in_blocks if may_block and suits_blocks(learned) else estimate)(learned)
