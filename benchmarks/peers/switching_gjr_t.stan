// The model and default priors of bayesfin.models.switching_garch(variance="gjr").
data {
  int<lower=1> T;
  vector[T] y;
}
transformed data {
  real v = variance(y) * (T - 1.0) / T;
  real mu_sd = sqrt(v + square(mean(y)));
}
parameters {
  real mu;
  real<lower=2> nu;
  vector<lower=0, upper=1>[2] alpha;
  vector<lower=-alpha, upper=2 * (1 - alpha)>[2] gamma;
  vector<lower=0, upper=1 - alpha - gamma / 2>[2] beta;
  ordered[2] log_level;
  vector<lower=0, upper=1>[2] stay;
}
transformed parameters {
  vector[2] omega = exp(log_level) .* (1 - alpha - gamma / 2 - beta);
}
model {
  vector[T] e = y - mu;
  vector[T] e2 = square(e);
  array[2] vector[T] density;
  for (k in 1:2) {
    vector[T] h;
    real down = alpha[k] + gamma[k];
    h[1] = omega[k] + (alpha[k] + gamma[k] / 2 + beta[k]) * v;
    for (t in 2:T) {
      h[t] = fma(beta[k], h[t - 1], fma(e[t - 1] < 0 ? down : alpha[k], e2[t - 1], omega[k]));
    }
    density[k] = exp(-(nu + 1) / 2 * log1p(e2 ./ (h * (nu - 2)))) .* inv_sqrt(h);
  }
  vector[T] total;
  real calm = (1 - stay[2]) / (2 - sum(stay));
  real enter = 1 - stay[2];
  real memory = sum(stay) - 1;
  for (t in 1:T) {
    real first = calm * density[1, t];
    total[t] = fma(1 - calm, density[2, t], first);
    calm = fma(memory, first / total[t], enter);
  }
  target += sum(log(total)) + T * (lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu - 2) / 2);
  mu ~ normal(0, mu_sd);
  nu ~ exponential(0.1);
  alpha ~ beta(1, 4);
  gamma ~ normal(0, 0.25);
  target += sum(log(beta));
  log_level ~ normal(log(v), 0.8);
  stay ~ beta(100, 1);
}
