# Records R's model matrices. Run from the root of the repository: Rscript tests/reference/design.R
library(splines)
library(jsonlite)

# The data is arithmetic, so that the test can build the same table.
make <- function(i) data.frame(
  y = sin(i), x = (i * 37) %% 101 / 10, z = exp(cos(i * 1.7)), k = (i * 7) %% 11,
  a = c("p", "q", "r")[i %% 3 + 1], b = c("u", "v")[(i %/% 3) %% 2 + 1],
  c = c("e", "f", "g", "h")[(i %/% 6) %% 4 + 1], l = (i %% 5) < 2
)
data <- make(1:72)
new <- transform(make(73:75), x = c(-2, 4.44, 12.5))
new$z <- c(0.5, 1, 2.5)

sides <- c(
  # Algebra, order and coding.
  "x + a", "a * b", "b:a + a", "a:b", "a:x", "x + a:x", "a + a:x", "a/x", "a/b/c", "(a + b)/x",
  "b %in% a", "a + b %in% a", "x %in% (a + b)", "(a + b + x)^2", "(a + b + x + z)^3 - a:b:x",
  "(a + x) * (b + z)", "a * b * c", "a * b - a", "a:b + a:b:c", "a:x + a:b", "x:z + a:x:z",
  "a:b + b:c + a:c", "0 + a + b", "x + a - 1", "-1 + x:a + b", "0 + a:b", "0 + a * b", "0 + x",
  "0 + x + x:a", "x - 1 + 1", "x + z - x", "x + x + x:x", "1", ".", ". - a - c", "(. - c - k)^2",
  "(a:b + x)^2", "(a * b + z)^2", "a * b/x", "a + b:x * z", "l", "l * x", "0 + l", "a + offset(z)",
  "z:x + x + z", "c:a + b + a:b",
  # Factors.
  "factor(k)", "factor(k) * x", "factor(k):a", "factor(k):c:bs(z, 3)", "as.factor(x > 5)",
  "C(factor(c), sum)", "C(factor(c), contr.helmert)", "C(factor(c), poly) * x",
  "C(factor(k), contr.poly)", "C(factor(a), sum) * C(factor(b), sum)",
  "relevel(factor(a), 'r')", "relevel(factor(k), ref = 3)", "factor(a, levels = c('r', 'p', 'q'))",
  "factor(b, labels = c('one', 'two'))", "ifelse(x > 4, 'high', 'low')",
  # Expressions.
  "I(-x^2) + I(2^-z) + I(z^2^0.5)", "I(3 * k %% 4) + I(-k %/% 2) + I(x/z * k)", "I(x - z - k)",
  "I(x > 3 & z < 1 | k == 2)", "I(!x > 3) + I(a == 'q') + I(c %in% c('e', 'h'))", "I(k %in% 2:5)",
  "log(z) + log(z, 2) + log10(z) + log1p(z) + sqrt(abs(x)) + exp(-z) + sin(2 * pi * x/7)",
  "scale(x) + scale(z, scale = FALSE) + scale(k, center = FALSE)", "I((x > 5) * (x - 5))",
  "pmax(x - 4, 0) + pmin(x, z, 2) + round(z, 1) + ceiling(z) + floor(x) + as.numeric(l)",
  "ifelse(l, x, z) + plogis(x)",
  # Bases.
  "poly(x, 1)", "poly(x, 5)", "poly(z, degree = 3, raw = TRUE)", "poly(x, 2) * a",
  "poly(x, 2):poly(z, 2)", "bs(x)", "bs(x, 7)", "bs(x, df = 5, degree = 1)", "bs(z, 6, degree = 2)",
  "bs(x, knots = c(6, 3, 3))", "0 + bs(x, df = 6, intercept = TRUE)",
  "bs(x, df = 5, Boundary.knots = c(-3, 13))", "bs(x, knots = seq(2, 8, by = 2))",
  "ns(x)", "ns(x, 2)", "ns(x, df = 6)", "ns(log(z), 3)", "ns(x, knots = c(2.5, 7))",
  "ns(x, 4, Boundary.knots = c(1, 9))", "0 + ns(x, 4, intercept = TRUE)", "ns(x, 3):a",
  "ns(x, knots = quantile(x, c(0.3, 0.6)), Boundary.knots = range(x))",
  "cut(z, 4)", "cut(z, 3, right = FALSE)", "cut(z, 3, dig.lab = 5)", "cut(z * 1000 + 1e5, 3)",
  "cut(k, 5)", "cut(x, c(-Inf, 2.5, 7, Inf))", "cut(k, c(0, 5, 10), include.lowest = TRUE)",
  "cut(k, c(0, 5, 10), include.lowest = TRUE, right = FALSE)", "cut(z, 3) * b",
  "cut(z, c(0, 1, 3), labels = c('low', 'high'))"
)

# Two weighted sums of each column stand for the column.
digest <- function(m) unname(crossprod(cbind(1, cos(seq_len(nrow(m)))), m))

cases <- lapply(sides, function(side) {
  frame <- model.frame(as.formula(paste("y ~", side)), data)
  terms <- terms(frame)
  matrix <- model.matrix(terms, frame)
  case <- list(
    formula = unbox(paste("y ~", side)), terms = attr(terms, "term.labels"),
    names = colnames(matrix), assign = attr(matrix, "assign"), digest = digest(matrix)
  )
  if (grepl("^(0 \\+ )?(poly|bs|ns|scale)", side) && !grepl("\\ba\\b", side)) {
    case$new <- unname(suppressWarnings(model.matrix(terms, model.frame(terms, new))))[, , drop = FALSE]
  }
  toJSON(case, digits = 11)
})
writeLines(
  c(sprintf('{"version": "%s", "cases": [', R.version.string), paste(cases, collapse = ",\n"), "]}"),
  "tests/reference/design.json"
)
