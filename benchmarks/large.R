# Prints the CPU seconds, the seconds on the clock and the peak megabytes of bam(discrete=TRUE).
# Arguments: a file of y, x1 to x4 and the codes of g as doubles, column by column; the rows; the family.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
source <- file(arguments[1], "rb")
names <- c("y", "x1", "x2", "x3", "x4", "g")
data <- list2DF(sapply(names, function(name) readBin(source, "double", as.numeric(arguments[2])), simplify = FALSE))
data$g <- factor(as.integer(data$g))
formula <- y ~ s(x1, bs = "cr") + s(x2, bs = "cr") + s(x3, bs = "cr") + s(x4, bs = "cr") + g
time <- system.time(bam(formula, arguments[3], data, discrete = TRUE))
peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
cat(time[[1]] + time[[2]], time[[3]], as.numeric(gsub("\\D", "", peak)) / 1024)
