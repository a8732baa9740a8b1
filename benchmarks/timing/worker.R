# Run R code for speed.py: one JSON request a line in, one JSON reply a line out.
# The job's own variables are global, as step.Gam and cv.glm need.
local({
  load <- function(path) {
    layout <- jsonlite::read_json(file.path(path, "layout.json"), simplifyVector = TRUE)
    numbers <- file(file.path(path, "columns.bin"), "rb")
    columns <- lapply(layout$columns, function(column) {
      values <- readBin(numbers, "double", layout$rows)
      switch(column$kind,
        number = values,
        text = column$levels[values + 1],
        factor = structure(as.integer(values + 1), levels = column$levels, class = "factor"))
    })
    close(numbers)
    assign("d", list2DF(columns), globalenv())
    assign("folder", path, globalenv())
    NULL
  }

  # Return the CPU and the wall seconds of one run.
  run <- function(code, times) {
    parsed <- parse(text = code)
    start <- proc.time()
    for (i in seq_len(times)) {
      assign("out", NULL, globalenv())
      eval(parsed, globalenv())
    }
    spent <- unname(proc.time() - start)
    c(spent[1] + spent[2], spent[3]) / times
  }

  # Return evenly spaced values of each array that the code lists.
  sample <- function(code, most) {
    arrays <- eval(str2lang(sprintf("list(%s)", code)), globalenv())
    lapply(arrays, function(x) as.numeric(x)[seq(1, length(x), ceiling(length(x) / most))])
  }

  options(warn = -1)
  requests <- file("stdin", "r")
  while (length(line <- readLines(requests, 1))) {
    request <- jsonlite::parse_json(line)
    sink(nullfile())
    reply <- suppressMessages(do.call(request[[1]], request[-1]))
    sink()
    cat(jsonlite::toJSON(reply, digits = NA), "\n", sep = "")
    flush(stdout())
  }
})
