// The model and default priors of bayesfin.models.garch.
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
  real<lower=0> omega;
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1 - alpha> beta;
  real<lower=2> nu;
}
model {
  vector[T] drive = omega + alpha * append_row(v, square(head(y, T - 1) - mu));
  vector[T] h;
  h[1] = drive[1] + beta * v;
  for (t in 2:T) h[t] = fma(beta, h[t - 1], drive[t]);
  mu ~ normal(0, mu_sd);
  omega ~ normal(0, v);
  alpha ~ beta(1, 4);
  beta ~ beta(2, 1);
  nu ~ exponential(0.1);
  y ~ student_t(nu, mu, sqrt(h * ((nu - 2) / nu)));
}
