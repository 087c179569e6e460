# Usage: Rscript stochvol.R returns.csv draws.csv seed variant level_mean draws
# Runs four chains under bayesfin's default priors, and prints the CPU seconds that they took.
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(stochvol))
y <- scan(args[1], quiet = TRUE)
set.seed(as.integer(args[3]))
priors <- specify_priors(
  mu = sv_normal(as.numeric(args[5]), sqrt(10)),
  phi = sv_beta(5, 1.5),
  sigma2 = sv_gamma(0.5, 0.5),
  nu = if (grepl("t", args[4])) sv_exponential(0.1) else sv_infinity(),
  rho = if (grepl("l", args[4])) sv_beta(4, 4) else sv_constant(0)
)
# The variant holds t for t errors, l for leverage and x for the exact posterior.
# Its default leaves the mixture approximation uncorrected; with leverage that shifts rho.
exact <- list(correct_model_misspecification = grepl("x", args[4]))
seconds <- system.time(chains <- lapply(1:4, function(chain) {
  fit <- svsample(y, draws = as.integer(args[6]), burnin = 1000, priorspec = priors,
                  keeptime = "last", quiet = TRUE, expert = exact)
  data.frame(chain = chain, as.matrix(para(fit)))
}))
write.csv(do.call(rbind, chains), args[2], row.names = FALSE)
cat(sum(seconds[1:2]))
