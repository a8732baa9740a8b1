"""The schema of saved files: every record and field, with the class and attribute it stands for.

The names of records and fields are the file format, and never change. When an attribute is
renamed, its field becomes ``field="new_attribute"``. A new record, or a new field whose attribute
has a default, needs no new version. docs/saving.md lists them all.
"""

from gamformula.saving.records import Record, Schema

_TERM = ("label", "variables")
_FACTOR = (*_TERM, "levels", "contrasts", "reference")
_REGRESSION_SPLINE = (*_TERM, "knots", "boundary_knots", "intercept")
_LOW_RANK = (*_TERM, "has_by", "by_unit", "absent", "fx", "grows", "shrunk")
_FIT = {"reader": "_reader", "rows": "_frame"}
_CLASSIFIER = {"title": "_title", "settings": "_settings", "priors": "_priors", "parts": "_parts"}

# fmt: off
SCHEMA = Schema(
    # How a formula reads a table.
    Record("reader", "formula.reader:Reader",
           "formula", "expanded", "predictors", "conditions", "offsets", "response", "failures",
           "bounded", "constants", "times", "strata"),
    Record("variable", "formula.expressions.variable:Variable",
           "label", "sources", "unit", "range", "levels", "allows_unseen", "constants", "learned",
           "function_names"),
    Record("unit", "formula.data.columns:Unit", "kind", "timezone"),
    Record("intervals", "formula.expressions.intervals:Intervals",
           "breaks", "labels", "right", "closed", "open_ended"),

    # An additive model.
    Record("gam", "models.additive.saved:Saved", "model", "covariance", "centres", "summary",
           "shares", "component_centres"),
    Record("model", "models.additive.model:Model",
           "design", "parts", "coefficients", "estimable", "smoother_df", "nobs", "deviance",
           "df_resid", "scale", "weighted", "converged", "aliases",
           "family_settings", "group_covariances", "errors", "error_df", "rho", "baseline",
           "components", family="family_name", link="link_name"),
    Record("baseline", "families.cox:Baseline",
           "times", "strata", "cumulative", "known", "ends", "events"),
    Record("design", "terms.design:Design", "reader", "intercept", "terms", "contains", "means"),
    Record("summary", "models.additive.summary:Summary",
           "formula", "family", "link", "nobs", "dropped", "residual_quartiles", "scale",
           "null_deviance", "df_null", "deviance", "df_resid", "llf", "aic", "iterations", "sweeps",
           "converged", "separation", "coefficients", "parametric", "nonparametric", "terms",
           "pointwise", "smoothness", "remarks", "linear_parts", "curves", "in_r_gam",
           "errors", "random_effects", "events", "concordance",
           "family_params", "components", "reference"),
    Record("separation", "models.additive.separation:Separation",
           "message", "terms", "coefficients"),

    # Its terms.
    Record("linear", "terms.parametric.linear:Linear", *_TERM),
    Record("factor", "terms.parametric.categorical:Categorical", *_FACTOR),
    Record("cut", "terms.parametric.cut:Cut", *_FACTOR, "intervals"),
    Record("poly", "terms.parametric.polynomial:Polynomial",
           *_TERM, "degree", "raw", "spread", "shifts", "norms", centre="center"),
    Record("bs", "terms.parametric.regression_spline:BSpline", *_REGRESSION_SPLINE, "degree"),
    Record("ns", "terms.parametric.regression_spline:NaturalSpline", *_REGRESSION_SPLINE),
    Record("piecewise", "terms.parametric.piecewise:Piecewise",
           *_TERM, "knots", "degree", "continuity", "origin"),
    Record("interaction", "terms.parametric.interaction:Interaction", *_TERM, "parts"),
    Record("s", "terms.smooth.spline:Smooth", *_TERM, "df", "period", "curves", "by_unit",
           "shape", "k"),
    Record("curve", "terms.smooth.curve:Curve", "space", "distinct", "mean"),
    Record("spline space", "numerics.splines.space:SplineSpace", "knots", "cyclic"),
    Record("te", "terms.smooth.tensor:Tensor", *_LOW_RANK, margins="axes"),
    Record("sized s", "terms.smooth.sized:Sized", *_LOW_RANK, "df", margins="axes"),
    Record("margin", "terms.smooth.margin:Margin",
           "space", "functions", "roughness", "mean", "own_curve", "has_constant", "basis",
           "order", "on_knots"),
    Record("surface", "terms.smooth.surface:Surface", *_LOW_RANK, "plate"),
    Record("thin plate", "numerics.thin_plate:ThinPlate",
           "centre", "spread", "order", "knots", "functions", "roughness"),
    Record("distributed lag", "terms.smooth.lagged:Lagged",
           *_LOW_RANK, "exposure", "delay", "mean", "spread", lags="distances"),
    Record("slopes", "terms.smooth.slopes:Slopes",
           *_TERM, "intercept", "parts", "structure", "standardising"),
    Record("random curves", "terms.smooth.random_curves:RandomCurves", *_TERM, "margin"),
    Record("re", "terms.smooth.random:Random", *_TERM),
    Record("lo", "terms.smooth.loess:LoessTerm", *_TERM, basis="learned"),
    Record("loess basis", "numerics.loess.smoother:LoessBasis", "scaling", "vertices"),
    Record("scaling", "numerics.loess.vertices:Scaling", "centre", "scale"),
    Record("vertices", "numerics.loess.vertices:Vertices", "neighbourhood", "tree", "radii"),
    Record("neighbourhood", "numerics.loess.vertices:Neighbourhood", "span", "degree", "count"),
    Record("tree", "numerics.loess.tree:Tree", "vertices", "corners", "axes", "children"),

    # Its covariance.
    Record("covariance", "numerics.quadratic:QuadraticForm", "core", "parts"),
    Record("share", "models.additive.uncertainty:Share",
           "part", "where", "matrix", "df", "inflation"),
    Record("part", "numerics.quadratic:Part",
           "where", "directions", "remainder", "variances", "mixing", "shortcut"),
    Record("nested splines", "numerics.splines.nested:Nested", "coarse", "fine"),
    Record("spline remainder", "numerics.splines.system:SplineRemainder",
           "system", "lam", "leading"),
    Record("spline system", "numerics.splines.system:SplineSystem", "space", "gram"),
    Record("factored remainder", "numerics.splines.ridge:FactoredRemainder", "factor"),

    # The training rows, which every other fit holds.
    Record("rows", "formula.data.frame:Frame",
           "columns", "weights", "offset", "response", "failures", "dropped", "aside", "others",
           index="full_index", kept="rows"),
    Record("numbers", "formula.data.columns:Numeric", "values", "unit"),
    Record("codes", "formula.data.columns:Factor", "codes", "levels", "from_text", "ordered"),

    # Smoothers.
    Record("loess", "models.smoothers.loess:Loess",
           "span", "degree", "family", **_FIT, surface="_surface_name", normalize="_normalize"),
    Record("smoothing spline", "models.smoothers.spline_fit:SmoothSpline",
           "method", **_FIT, given="_given", knots="_knot_count", lam="_pool_lam"),
    Record("local regression", "models.local.fit:LocalRegression",
           **_FIT, plan="_plan", settings="_options", history="_history"),
    Record("local classifier", "models.local.classes:LocalClassifier",
           **_FIT, **_CLASSIFIER, plan="_plan"),
    Record("local plan", "models.local.problem:LocalPlan",
           "family", "link", "degree", "distance", "kernel", "bandwidth", "neighbors", "tried"),
    Record("distance", "numerics.local.space:Distance", "root", "norm"),

    # Densities and classifiers.
    Record("kde", "models.densities.kde:KernelDensity",
           **_FIT, density="_density", chosen="_chosen"),
    Record("parzen", "numerics.density.estimates:Parzen",
           "points", "weights", "bandwidths", "kernel", "lower", "upper"),
    Record("gaussian mixture", "models.densities.mixture:GaussianMixture",
           "covariance", **_FIT, density="_density", best="_best", tried="_tried"),
    Record("candidate", "numerics.density.mixture:Candidate",
           "mixture", "llf", "parameters", "bic", "collapsed", "iterations", "converged"),
    Record("mixture", "numerics.density.mixture:Mixture", "centre", "scale", "components"),
    Record("components", "numerics.density.em:Components",
           "shares", "means", "axes", "variances", "collapsed"),
    Record("classifier", "models.densities.classifier_fit:Classifier", **_FIT, **_CLASSIFIER),
    Record("class densities", "models.densities.classifier_fit:Densities",
           "variables", "by_class", "details"),
    Record("class normals", "models.densities.classifier_fit:Normals",
           "variables", "means", "deviations"),
    Record("class frequencies", "models.densities.classifier_fit:Frequencies",
           "variable", "shares"),
)
# fmt: on
