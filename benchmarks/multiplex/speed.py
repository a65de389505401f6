"""Time the joint model beside JAGS and NumPyro, and from 3 to 100 plates.

    taskset -c 0 python -m benchmarks.multiplex.speed ours jags numpyro
    python -m benchmarks.multiplex.speed growth memory threads

The peers sample the concentrations, as their users would, and use our curves, noise and priors.
JAGS has our mixtures too. NumPyro, which cannot sample memberships, has one normal for each group.
"""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from benchmarks.common import run_r
from skbiomark import MultiplexConcentrationModel
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import nest_wells
from skbiomark.multiplex.joint._analyte import calibrations_of, describe_plates
from skbiomark.multiplex.joint._plates import Assumptions, PlateSet, Points, sample_readings

PEER_ANALYTE = "C"
JAGS_MODEL = """model {
  for (j in 1:7) {
    centre[j] ~ dnorm(prior[j, 1], pow(prior[j, 2], -2))
    tightness[j] ~ dgamma(1.5, 1.5 * pow(prior[j, 3], 2))
    for (k in 1:n_plates) { plate[k, j] ~ dnorm(centre[j], tightness[j]) }
  }
  log_cv0 ~ dnorm(-2.303, 1.5625); power ~ dnorm(0.85, 25)
  for (k in 1:n_plates) {
    g[k] <- exp(plate[k, 4]); t0[k] <- plate[k, 3] + plate[k, 4]; bottom[k] <- exp(plate[k, 5])
    b[k] <- exp(plate[k, 2]) * (1 + exp(t0[k])) / g[k]
    log_top[k] <- plate[k, 1] + g[k] * log(1 + exp(-t0[k]))
  }
  for (p in 1:n_standards) { x[p] <- known[p] }
  for (i in 1:n_samples) {
    z[i] ~ dcat(weight[group[i], ])
    x[n_standards + i] ~ dnorm(place[group[i], z[i]], sharp[group[i], z[i]])
  }
  for (p in 1:(n_standards + n_samples)) {
    h[p] <- log_top[on[p]] - g[on[p]] * log(1 + exp(-t0[on[p]] - b[on[p]] * (x[p] - anchor)))
    m[p] <- bottom[on[p]] + exp(h[p])
    precision[p] <- 1 / (pow(bottom[on[p]] * exp(log_cv0), 2) + 1.0E-5 * m[p] * m[p] +
      exp(2 * (plate[on[p], 6] + reference[on[p]] + power * (h[p] - reference[on[p]]))))
  }
  for (r in 1:length(signal)) { signal[r] ~ dt(m[point[r]], precision[point[r]], 4) }
  for (r in 1:length(log_blank)) {
    log_blank[r] ~ dt(plate[blank_on[r], 5] + plate[blank_on[r], 7],
                      1 / log(1 + exp(2 * log_cv0)), 4)
  }
  level ~ dnorm(middle, pow(reach, -2)); typical ~ dexp(1)
  for (j in 1:2) {
    coef[j] ~ dnorm(level, 1 / 2.25); weight[j, 1:5] ~ ddirch(rep(0.03, 5))
    for (c in 1:5) {
      mixing[j, c] ~ dgamma(3, 3 * 2.25); place[j, c] ~ dnorm(coef[j], mixing[j, c])
      sharp[j, c] ~ dgamma(2, 2 * typical)
      held[j, c] <- weight[j, c] * (sum((z == c) * (group == j)) > 0)
    }
    mu[j] <- inprod(held[j, ], place[j, ]) / sum(held[j, ])
  }
}"""


def study(n_plates: int = 3, **options: object) -> tuple[pd.DataFrame, pd.Series]:
    data = make_multiplex_study(n_plates, random_state=2027, **options)
    return nest_wells(data.wells, order=data.clinical.index), data.clinical["group"]


def timed_fit(X: pd.DataFrame, y: pd.Series, n_jobs: int = 1) -> tuple[float, object]:
    start = time.perf_counter()
    model = MultiplexConcentrationModel(n_jobs=n_jobs).fit(X, y)
    return time.perf_counter() - start, model


def ours() -> None:
    X, y = study()
    rows = {}
    for analyte in X:
        seconds, model = timed_fit(X[[analyte]], y)
        checks, contrast = model.diagnostics_, model.contrasts().iloc[0]
        ess = checks.xs("grouped", level="run")["ess_bulk"].min()
        rows[analyte] = [seconds, checks["r_hat"].max(), ess, ess / seconds, *contrast.iloc[3:6]]
    columns = ["seconds", "r_hat", "ess", "ess_per_second", "fold_change", "lower", "upper"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    print(table.round(3), "\nmeans:", table.iloc[:, :4].mean().round(3).to_dict())


def peer_data() -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The data and priors, and good starting values. Positions count from 0."""
    X, y = study()
    cells = X[PEER_ANALYTE].tolist()
    plates = PlateSet.assemble(
        describe_plates(calibrations_of(cells))[0], Assumptions(True, False, 4)
    )
    standards, points = plates.standards, Points.gather(sample_readings(cells, plates.plates)[0])
    counts = np.append(np.diff(standards.bounds), np.diff(points.bounds))
    curves = timed_fit(X[[PEER_ANALYTE]], y)[1]._fits[PEER_ANALYTE].pooled.curves
    data = {
        "prior": plates.priors[0],
        "anchor": plates.frames[0, 0],
        "reference": plates.frames[:, 2],
        "known": standards.offset,
        "on": np.append(standards.plate, points.plate),
        "point": np.repeat(np.arange(len(counts)), counts),
        "signal": np.append(standards.signal, points.signal),
        "log_blank": plates.log_blank,
        "blank_on": plates.blank_plate,
        "group": (y == "disease").to_numpy(int),
        "middle": np.mean(plates.span),
        "reach": np.ptp(plates.span) / 2 + 2,
    }
    start = plates.by_plate(curves).mean(axis=1)[:, :7]
    return data, {"plate": start, "latent": plates.rough_concentrations(points)}


def report(name: str, seconds: float, draws: dict[str, np.ndarray]) -> None:
    """Each array of draws runs over chains, draws and parameters."""
    flat = np.concatenate([v.reshape(*v.shape[:2], -1) for v in draws.values()], axis=2)
    ess = array_stats.ess(flat, chain_axis=0, draw_axis=1).min()
    fold = np.exp(np.quantile(np.diff(draws["mu"]), [0.5, 0.025, 0.975])).round(3)
    print(
        f"{name}: {seconds:.1f} s, worst ESS {ess:.0f}, {ess / seconds:.1f} a second, fold {fold}"
    )


def jags() -> None:
    data, start = peer_data()
    counted = {key: data[key] + 1 for key in ("on", "point", "blank_on", "group")}
    values = {key: pd.DataFrame(np.atleast_1d(v)) for key, v in (data | counted | start).items()}
    vectors = ", ".join(f"{key} = drop(as.matrix({key}))" for key in data)
    result = run_r(
        f"""suppressMessages(library(rjags))
        data <- list({vectors}, n_plates = nrow(plate), n_standards = nrow(known),
                     n_samples = nrow(group))
        inits <- list(plate = as.matrix(plate), x = c(rep(NA, nrow(known)), latent[[1]]),
                      z = rep(1, nrow(group)), weight = matrix(0.2, 2, 5),
                      .RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
        model <- jags.model(textConnection("{JAGS_MODEL}"), data, inits, n.adapt = 0, quiet = TRUE)
        seconds <- system.time({{
          adapt(model, 1000, end.adaptation = TRUE, progress.bar = "none")
          draws <- coda.samples(model, c("mu", "plate", "power", "log_cv0"), 59000,
                                thin = 10, progress.bar = "none")[[1]]
        }})[["elapsed"]]
        result <- list(seconds = seconds, all = unclass(draws)[, ],
                       mu = unclass(draws)[, c("mu[1]", "mu[2]")])""",
        **values,
    )
    report("JAGS", result["seconds"], {key: np.array(result[key])[None] for key in ("all", "mu")})


def numpyro() -> None:
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from numpyro import enable_x64, infer, sample

    enable_x64()
    data, start = peer_data()
    prior, on, point = data["prior"], data["on"], data["point"]

    def model() -> None:
        centre = sample("centre", dist.Normal(prior[:, 0], prior[:, 1]))
        tightness = sample("tightness", dist.Gamma(1.5, 1.5 * prior[:, 2] ** 2))
        plate = sample("plate", dist.Normal(centre, tightness**-0.5).expand(start["plate"].shape))
        cv0 = jnp.exp(sample("log_cv0", dist.Normal(-2.303, 0.8)))
        power = sample("power", dist.Normal(0.85, 0.2))
        level = sample("level", dist.Normal(data["middle"], data["reach"]))
        mu = sample("mu", dist.Normal(level, 2.5).expand([2]))
        spread, alike = sample("spread", dist.Normal(-0.2)), sample("alike", dist.Gamma(1.5, 0.375))
        sd = jnp.exp(sample("log_sd", dist.Normal(spread, alike**-0.5).expand([2])))
        latent = sample("latent", dist.Normal(mu[data["group"]], sd[data["group"]]))
        h0, log_slope, log_bend, log_g, log_floor, log_cv, _ = plate[on].T
        t0, reference = log_bend + log_g, data["reference"][on]
        b = jnp.exp(log_slope - log_g) * (1 + jnp.exp(t0))
        t = t0 + b * (jnp.append(data["known"], latent) - data["anchor"])
        h = h0 + jnp.exp(log_g) * (jax.nn.log_sigmoid(t) - jax.nn.log_sigmoid(t0))
        mean = jnp.exp(log_floor) + jnp.exp(h)
        variance = (jnp.exp(log_floor) * cv0) ** 2 + 1e-5 * mean**2
        variance += jnp.exp(2 * (log_cv + reference + power * (h - reference)))
        sample("signal", dist.StudentT(4, mean[point], variance[point] ** 0.5), obs=data["signal"])
        blank = (plate[:, 4] + plate[:, 6])[data["blank_on"]]
        sample("blank", dist.StudentT(4, blank, jnp.log1p(cv0**2) ** 0.5), obs=data["log_blank"])

    for dense in (False, [("plate", "centre")]):
        kernel = infer.NUTS(
            model, dense_mass=dense, init_strategy=infer.init_to_value(values=start)
        )

        def chain(key: jax.Array, kernel: object = kernel) -> dict[str, jax.Array]:
            mcmc = infer.MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)
            mcmc.run(key)
            return mcmc.get_samples()

        compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
        began = time.perf_counter()
        chains = [jax.block_until_ready(compiled(jax.random.key(seed))) for seed in range(4)]
        seconds = time.perf_counter() - began
        names = ("mu", "plate", "power", "log_cv0", "log_sd")
        draws = {name: np.array([each[name] for each in chains]) for name in names}
        report(f"NumPyro, {'dense' if dense else 'diagonal'}", seconds, draws)


def growth() -> None:
    for n_plates in (3, 30, 100):
        X, y = study(n_plates, fold_changes=[2, 4])
        seconds, model = timed_fit(X, y)
        print(f"{n_plates} plates: {seconds / 2:.2f} s an analyte, {model.converged_=}", flush=True)


def memory() -> None:
    for n_plates in (3, 30, 100):
        X, y = study(n_plates, fold_changes=[2])
        tracemalloc.start()
        timed_fit(X, y)
        print(f"{n_plates} plates: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at the peak")
        tracemalloc.stop()


def threads() -> None:
    X, y = study()
    print({n_jobs: round(timed_fit(X, y, n_jobs)[0], 1) for n_jobs in (1, 2)}, "seconds by n_jobs")


for job in sys.argv[1:]:
    globals()[job]()
