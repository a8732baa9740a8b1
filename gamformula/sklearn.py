"""scikit-learn estimators that fit a GAM. ``import gamformula`` does not load this module."""

# scikit-learn ships no types.
# mypy: allow-subclassing-any

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from gamformula.errors import DataError, FormulaError
from gamformula.families.registry import get_family
from gamformula.families.several.base import Several
from gamformula.formula.data.columns import Factor
from gamformula.formula.data.source import Source, as_dataframe
from gamformula.formula.expressions.caller import Caller, Functions
from gamformula.formula.reader import missing_rows
from gamformula.formula.syntax.blame import count_rows, listing
from gamformula.formula.syntax.parser import Node, parse, quote_name
from gamformula.models.additive.fit import GAM, gam
from gamformula.models.selection.held_out import linear_predictor, read_held_out
from gamformula.numerics.arrays import Bools, Floats
from gamformula.numerics.ties import distinct_values
from gamformula.report.extras import import_extra

import_extra("sklearn.base", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["GAMClassifier", "GAMRegressor"]

# The default formula smooths a column with this many values, given this many rows for each column.
_LEAST_DISTINCT = 10
_ROWS_PER_COLUMN = 20


class _Estimator(BaseEstimator):
    """What both estimators do with X, y and the weights."""

    formula: str | None
    method: str
    default_df: float | str | None = None
    select: bool = False
    dispersion: str | None = None
    zero_inflation: str | None = None
    functions: Functions | None
    variables: Mapping[str, Any] | None
    _remembered: Mapping[str, Any] = {}

    def __sklearn_clone__(self) -> Self:
        """Hand the caller's variables on to the clone, which a worker may fit out of their sight.

        The original remembers them too, since joblib makes later clones in a thread of its own.
        """
        clone: Self = super().__sklearn_clone__()
        if constants := self._constants():
            self._remembered = clone._remembered = constants
        return clone

    def _constants(self) -> dict[str, Any]:
        """Return the caller's variables that the formula names, as they are or were last seen."""
        caller = Caller(None, None)
        with suppress(FormulaError):  # which fit() reports
            for node in self._nodes(self.formula):
                if node.kind == "name":
                    caller.has(node.value)
        return {**self._remembered, **caller.used}

    def _nodes(self, formula: str | None) -> list[Node]:
        """Return those of a formula, and of the formulas of any further predictors."""
        texts = formula, self.dispersion, self.zero_inflation
        return [node for text in texts if isinstance(text, str) for node in parse(text).walk()]

    def _table(self, X: Any, fitting: bool) -> pd.DataFrame:
        """Check X, and name its columns as in training: by their own names, or x0, x1, ..."""
        if type(X) is dict or hasattr(X, "columns"):
            table = as_dataframe(X).copy(deep=False)
            # The check is slow, and the very names of training always pass it.
            known = None if fitting else getattr(self, "feature_names_in_", None)
            if known is None or table.columns.tolist() != known.tolist():
                validate_data(self, table, reset=fitting, skip_check_array=True)
        else:
            least = 2 if fitting else 1
            table = pd.DataFrame(validate_data(self, X, reset=fitting, ensure_min_samples=least))
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        # pandas finds and adds columns sooner among objects than among its own strings.
        table.columns = pd.Index(getattr(self, "feature_names_in_", numbered), dtype=object)
        return table

    def _read(self, X: Any, y: Any, weights: Any) -> tuple[pd.DataFrame, Any, Floats | None]:
        """Check the training data, and settle the formula."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        table = self._table(X, fitting=True)
        if isinstance(y, pd.Series) and isinstance(y.dtype, np.dtype):
            y = y.to_numpy()  # which is much quicker to check
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        used = np.ones(len(table), dtype=bool)
        if weights is not None:
            weights = np.full(len(table), weights) if np.isscalar(weights) else weights
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
            if weights.shape != used.shape:
                raise ValueError(f"sample_weight has the shape {weights.shape}, not {used.shape}.")
            if not (used := weights != 0).any():
                raise ValueError("sample_weight is zero in every row, so there is nothing to fit.")
        check_consistent_length(used, y)
        formula = self.formula
        self.formula_ = _default_formula(table, used) if formula is None else _right_side(formula)
        return table, y, weights

    def _fit(self, table: pd.DataFrame, y: Any, weights: Floats | None, **family: Any) -> GAM:
        response = "y"
        taken = {node.value for node in self._nodes(self.formula_) if node.kind == "name"}
        while response in table.columns or response in taken:
            response += "_"
        return gam(
            f"{response} ~ {self.formula_}",
            table.assign(**{response: y}),
            weights=weights,
            missing="raise",
            method=self.method,
            default_df=self.default_df,
            select=self.select,
            dispersion=self.dispersion,
            zero_inflation=self.zero_inflation,
            functions=self.functions,
            variables=self._constants() | dict(self.variables or {}),
            **family,
        )

    def _linear_predictors(self, X: Any, fits: list[GAM]) -> Floats:
        """Return a column for each linear predictor of some fits."""
        source = Source(self._table(X, fitting=False))
        states = [fit._evidence.state("predict()") for fit in fits]
        trainings = [each for state in states for each in state.components or [state]]
        readers = [each.model.design.reader for each in trainings]
        variables = (v for reader in readers for v in (*reader.variables, *reader.offsets))
        inputs = [each for variable in variables for each in variable.inputs(source)]
        if (missing := missing_rows(source, inputs)) is not None:
            names = [name for name, lag in inputs if source.column(name, lag).missing().any()]
            raise DataError(
                f"X has missing values (NaN) in {count_rows(int(missing.sum()))}, in "
                f"{listing(sorted(set(names)))}. Fill them in, as SimpleImputer does."
            )
        frames = (read_held_out(each, source, np.arange(source.size), False) for each in readers)
        return np.column_stack(list(map(linear_predictor, trainings, frames)))


def _right_side(formula: str) -> str:
    tree = parse(formula) if isinstance(formula, str) else None
    if tree is None or (tree.kind == "chain" and tree.has_operator("~")):
        raise FormulaError(
            f'formula must be the right-hand side alone, such as "s(x) + g", not {formula!r}. '
            "The response is the y that is passed to fit()."
        )
    return formula.strip().removeprefix("~").strip()


def _default_formula(table: pd.DataFrame, used: Bools) -> str:
    """Smooth the columns that have many values if there are rows enough. Skip constant ones."""
    source, terms = Source(table), []
    has_rows = np.count_nonzero(used) >= _ROWS_PER_COLUMN * len(source.names)
    for name in source.names:
        column, label = source.column(name), quote_name(name)
        column = column.take(used & ~column.missing())
        if isinstance(column, Factor):
            terms += [label] * (len(column.without_unused().levels) > 1)
        elif len(column) and column.values.min() < column.values.max():
            is_smooth = has_rows and len(distinct_values(column.values)) >= _LEAST_DISTINCT
            terms.append(f's({label}, df="auto")' if is_smooth else label)
    return " + ".join(terms) or "1"


class GAMRegressor(RegressorMixin, _Estimator):
    """A generalized additive model as a scikit-learn regressor.

    Parameters
    ----------
    formula : str, optional
        The right-hand side, such as ``"s(age) + education"``. The columns of an array are ``x0``,
        ``x1`` and so on. By default, a column with ten or more values is ``s(x, df="auto")`` if
        there are 20 rows for each column, and the others are linear terms or factors.
    family, link, dispersion, zero_inflation, method, default_df, select, functions, variables
        As for ``gam``.

    Attributes
    ----------
    gam_ : GAM
        The fit, with its summary, plots and intervals.
    formula_ : str
        The right-hand side that was fitted.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> import gamformula as gf
    >>> wages = gf.datasets.wages()
    >>> model = GAMRegressor().fit(wages[["age", "sector"]], wages["wage"])
    >>> model.formula_
    's(age, df="auto") + sector'
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        dispersion: str | None = None,
        zero_inflation: str | None = None,
        method: str = "reml",
        default_df: float | str | None = None,
        select: bool = False,
        functions: Functions | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.dispersion = dispersion
        self.zero_inflation = zero_inflation
        self.method = method
        self.default_df = default_df
        self.select = select
        self.functions = functions
        self.variables = variables

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(ValueError):  # an unknown family, which fit() reports
            tags.target_tags.positive_only = bool(get_family(self.family, self.link).limits[0] >= 0)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``sample_weight`` holds prior weights, and a zero drops its row."""
        table, y, weights = self._read(X, y, sample_weight)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self.gam_ = self._fit(table, y, weights, family=self.family, link=self.link)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the mean of each row."""
        check_is_fitted(self, "gam_")
        family, etas = self.gam_._model.family, self._linear_predictors(X, [self.gam_]).T
        return (family.at(etas[1:]) if isinstance(family, Several) else family).mean(etas[0])


class GAMClassifier(ClassifierMixin, _Estimator):
    """A logistic additive model as a scikit-learn classifier.

    With more than two classes, each is fitted against the rest, and the probabilities are scaled
    to sum to 1; or with ``multinomial`` all are fitted together.

    Parameters
    ----------
    formula : str, optional
        The right-hand side, as for ``GAMRegressor``.
    multinomial : bool
        Whether to fit more than two classes as one multinomial model.
    method, default_df, select, functions, variables
        As for ``gam``.

    Attributes
    ----------
    classes_ : array
    gams_ : list of GAM
        The fit for ``classes_[1]`` if there are two classes, the multinomial fit, or else one for
        each class.
    gam_ : GAM
        The only fit, if there is just one.
    formula_, n_features_in_, feature_names_in_
        As for ``GAMRegressor``.

    Examples
    --------
    >>> import gamformula as gf
    >>> wages = gf.datasets.wages()
    >>> model = GAMClassifier("s(age) + log(wage)").fit(wages[["age", "wage"]], wages["insured"])
    >>> model.predict_proba(wages[["age", "wage"]]).shape
    (3000, 2)
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        multinomial: bool = False,
        method: str = "reml",
        default_df: float | str | None = None,
        select: bool = False,
        functions: Functions | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula = formula
        self.multinomial = multinomial
        self.method = method
        self.default_df = default_df
        self.select = select
        self.functions = functions
        self.variables = variables

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``sample_weight`` holds prior weights, and a zero drops its row."""
        table, y, weights = self._read(X, y, sample_weight)
        check_classification_targets(y)
        classes = np.unique(y if weights is None else y[weights != 0])
        if len(classes) < 2:
            raise DataError(f"The rows used have only one class, {classes.tolist()[0]!r}.")
        if self.multinomial and len(classes) > 2:
            known = pd.Index(classes)
            labels = pd.Categorical.from_codes(known.get_indexer(y).clip(0), known)
            self.gams_ = [self._fit(table, labels, weights, family="multinomial")]
        else:
            events = classes[1:] if len(classes) == 2 else classes
            self.gams_ = [self._fit(table, y == one, weights, family="binomial") for one in events]
        self.classes_ = classes
        return self

    @property
    def gam_(self) -> GAM:
        """The only fit, if there is just one."""
        check_is_fitted(self, "gams_")
        if len(self.gams_) > 1:
            raise AttributeError("There is a fit for each class: see gams_.")
        return self.gams_[0]

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of ``classes_[1]``, or with more classes their log probabilities."""
        check_is_fitted(self, "gams_")
        eta = self._linear_predictors(X, self.gams_)
        if len(self.classes_) == 2:
            return eta[:, 0]
        if len(self.gams_) == 1:
            return np.asarray(special.log_softmax(np.pad(eta, ((0, 0), (1, 0))), axis=1))
        return np.asarray(special.log_softmax(special.log_expit(eta), axis=1))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the log probability of each of ``classes_``, for each row."""
        scores = self.decision_function(X)
        return scores if scores.ndim > 1 else special.log_expit(np.column_stack((-scores, scores)))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each of ``classes_``, for each row."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        """Return the most probable class of each row."""
        most_probable = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[most_probable]
