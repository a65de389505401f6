"""Coverage of the titer models' 95% intervals, and the bias of the usual shortcuts.

Give the parts to run as arguments: fixed, mixed, reports, bayes.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import digamma

from skbiomark import CensoredTiterRegressor
from skbiomark.datasets import make_titer_study
from skbiomark.titer import gmt_ratio, vaccine_response

SLOPE, PRE_SLOPE, ARM_EFFECT, INTERCEPT, SHAPE = -3.0, 0.6, 0.5, 4.0, 2.5


class Design:
    """The simulator's study, with the latent titers scaled so that a set share is below 10."""

    def __init__(self, below: float, **options) -> None:
        self.options = {"subject_sd": 0, "arm_effect": 0, "pre_slope": PRE_SLOPE} | options
        large = make_titer_study(**self.options | {"n_subjects": 20_000}, random_state=0)
        self.scale = 10 / large[["latent_pre", "latent_post"]].quantile(below).to_numpy()
        pre_shift, post_shift = np.log2(self.scale)
        self.truth = {
            "intercept": INTERCEPT + post_shift - self.options["pre_slope"] * pre_shift,
            "distance": SLOPE,
            "arm[test]": self.options["arm_effect"],
            "pre": PRE_SLOPE,
        }

    def draw(self, rng: np.random.Generator, **options) -> pd.DataFrame:
        study = make_titer_study(**self.options | options, random_state=rng)
        latent = study[["latent_pre", "latent_post"]].to_numpy() * self.scale
        reported = 10 * 2 ** np.floor(np.log2(latent / 10)).clip(min=-1)
        return study.assign(pre=reported[:, 0], post=reported[:, 1])


def shortcut(study: pd.DataFrame, columns: list[str], added: float) -> np.ndarray:
    """Least squares on log2 titers, with 5 for those below the limit and `added` to all."""
    values = {name: np.log2(study[name].to_numpy()) + added for name in ("pre", "post")}
    matrix = [np.ones(len(study)), *(values.get(name, study[name].to_numpy()) for name in columns)]
    return np.linalg.lstsq(np.column_stack(matrix), values["post"])[0]


def study_model(
    label: str, design: Design, columns: list[str], repeats: int, shortcuts: bool = False, **options
) -> None:
    rng, tables, others = np.random.default_rng(1), [], []
    distribution = design.options.get("distribution", "lognormal")
    options |= {"titer_covariates": ["pre"] if "pre" in columns else None}
    for repeat in range(repeats):
        study = design.draw(rng)
        model = CensoredTiterRegressor(distribution=distribution, random_state=repeat, **options)
        table = model.fit(study[columns], study["post"]).summary()
        tables.append([table[name].to_numpy() for name in ("estimate", "lower", "upper")])
        if shortcuts:
            others.append([shortcut(study, columns, added) for added in (0.5, 0)])
    truth = np.array([design.truth[name] for name in table.index])
    estimate, lower, upper = np.moveaxis(tables, 1, 0)
    result = {"coverage": 100 * ((lower < truth) & (truth < upper)).mean(axis=0)}
    result["bias"] = estimate.mean(axis=0) - truth
    if shortcuts:
        # Least squares aims at the log of the geometric mean, not of the mean.
        truth[0] += (digamma(SHAPE) - np.log(SHAPE)) / np.log(2) * (distribution == "gamma")
        result["midpoint"], result["substitution"] = np.mean(others, axis=0) - truth
    print(
        f"\n{label}, {distribution}",
        pd.DataFrame(result, table.index).round(3),
        sep="\n",
        flush=True,
    )


def fixed() -> None:
    for distribution in ("lognormal", "gamma"):
        for below in (0.1, 0.4, 0.7):
            options = {"n_subjects": 30, "distribution": distribution}
            label = f"{below:.0%} below"
            study_model(label, Design(below, pre_slope=0, **options), ["distance"], 2000, True)
            study_model(label, Design(below, **options), ["distance", "pre"], 2000, True)


def mixed() -> None:
    common = {"n_subjects": 40, "subject_sd": 0.8, "arm_effect": ARM_EFFECT}
    plain, columns = common | {"pre_slope": 0}, ["distance", "arm", "subject"]
    study_model("clusters", Design(0.4, **plain), columns, 1000, cluster="subject")
    design = Design(0.4, distribution="gamma", missing=0.1, **plain)
    study_model("random intercepts", design, columns, 600, random_effects=["subject"])
    design = Design(0.4, slope_sd=1, **plain)
    study_model("random slopes", design, columns, 400, random_effects={"subject": ["distance"]})
    design = Design(0.4, strain_sd=0.4, season_sd=0.3, n_seasons=4, missing_by_season=0.25, **plain)
    factors = ["subject", "strain", "season"]
    study_model("crossed", design, [*columns, *factors[1:]], 400, random_effects=factors)
    design = Design(0.4, **common)
    study_model("intercepts and pre", design, [*columns, "pre"], 400, random_effects=["subject"])


def bayes() -> None:
    design = Design(
        0.4, n_subjects=16, n_strains=6, subject_sd=0.8, arm_effect=ARM_EFFECT, pre_slope=0
    )
    options = {"method": "bayes", "random_effects": ["subject"], "n_jobs": 1}
    study_model("Bayesian intercepts", design, ["distance", "arm", "subject"], 200, **options)


def reports() -> None:
    """Repeated seasons against the vaccine strain make each subject a cluster."""
    for below, n_seasons in ((0.1, 1), (0.5, 1), (0.3, 4)):
        design = Design(below, n_subjects=100, n_strains=1, n_seasons=n_seasons, subject_sd=0.8)
        design.scale[1] *= 3
        rng = np.random.default_rng(2)
        large = design.draw(rng, n_subjects=400_000, n_seasons=1)
        truth = {"gmt_ratio": [1, 1]}
        latent = (large[["latent_pre", "latent_post"]].to_numpy() * design.scale).T
        for pre, post in (large[["pre", "post"]].to_numpy().T, latent):
            values = {
                "gmt_pre": np.exp(np.log(pre).mean()),
                "gmt_post": np.exp(np.log(post).mean()),
                "fold_rise": np.exp(np.log(post / pre).mean()),
                "seroprotection": np.mean(post >= 40),
                "seroconversion": np.mean(np.where(pre < 10, post >= 40, post >= 4 * pre)),
            }
            for name, value in values.items():
                truth.setdefault(name, []).append(value)
        target, hits = np.ravel(list(truth.values())), []
        for _ in range(600):
            study = design.draw(rng)
            ratio = gmt_ratio(study["post"], study["arm"], subject=study["subject"])
            response = vaccine_response(study["pre"], study["post"], subject=study["subject"])
            lower, upper = (np.append(ratio[end], response[end]) for end in ("lower", "upper"))
            hits.append((lower < target) & (target < upper))
        table = pd.DataFrame(
            100 * np.mean(hits, axis=0).reshape(-1, 2), truth, ["conventional", "censored"]
        )
        print(
            f"\npre {below:.0%} below, {n_seasons} titers a subject",
            table.round(1),
            sep="\n",
            flush=True,
        )


warnings.filterwarnings("ignore", "The random effects by")
for part in sys.argv[1:] or ["fixed", "mixed", "reports", "bayes"]:
    {"fixed": fixed, "mixed": mixed, "reports": reports, "bayes": bayes}[part]()
