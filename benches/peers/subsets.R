# The best subset by BIC of each spectrum. Prints the seconds of the fastest pass over all the spectra,
# then a 0 or 1 for each spectrum and candidate. The input file holds the library, then the spectra.

arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
path <- arguments[2]
settings <- c("m", "candidates", "cap", "intercept")
invisible(list2env(setNames(as.list(as.numeric(arguments[-(1:2)])), settings), globalenv()))
library(package, character.only = TRUE)

columns <- matrix(readBin(path, "double", file.size(path) / 8), nrow = m)
x <- columns[, seq_len(candidates)]
colnames(x) <- paste0("x", seq_len(candidates))
design <- if (intercept) cbind(intercept = 1, x) else x
spectra <- lapply((candidates + 1):ncol(columns), function(i) columns[, i])

# Only `fit` is timed. `members` reads the chosen candidates from its result.
peer <- switch(package,
  leaps = list(
    fit = function(y) regsubsets(x, y, nvmax = cap, intercept = intercept == 1, really.big = TRUE),
    members = function(fit) {
      models <- summary(fit)
      bic <- m * log(models$rss) + log(m) * rowSums(models$which)
      models$which[which.min(bic), colnames(x)]
    }
  ),
  lmSubsets = list(
    fit = function(y) lmSelect_fit(design, y, penalty = "BIC"),
    members = function(fit) unlist(fit$subset[1, colnames(x)])
  )
)

times <- numeric()
while (sum(times) < 0.3) {
  start <- Sys.time()
  fits <- lapply(spectra, peer$fit)
  end <- Sys.time()
  times <- c(times, as.numeric(end) - as.numeric(start))
}
cat(min(times), as.integer(sapply(fits, peer$members)), "\n")
