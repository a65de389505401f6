"""Check that the joint model's sampler draws from the posterior.

    python -m benchmarks.multiplex.exactness ranks REPLICATES
    python -m benchmarks.multiplex.exactness release PYTHON

`ranks` is simulation-based calibration: with data drawn from the prior, the truth's rank among the
draws must be uniform. `release` compares with the NUTS of version 0.1, installed for PYTHON.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from skbiomark import MultiplexConcentrationModel
from skbiomark._core.jobs import Monitor
from skbiomark._core.mcmc.chains import Targets
from skbiomark._ext.multiplex.assay import mean_and_variance
from skbiomark.datasets import make_multiplex_study
from skbiomark.multiplex import nest_wells
from skbiomark.multiplex.joint._analyte import calibrations_of, describe_plates
from skbiomark.multiplex.joint._plates import Assumptions, PlateSet, Points, sample_readings
from skbiomark.multiplex.joint._population import N_COMPONENTS, PopulationModel
from skbiomark.multiplex.joint._regression import Regression, SampleDesign
from skbiomark.multiplex.joint._sampling import AnalyteSampler

DF = 4.0
RELEASE = """
import sys, pandas as pd
from skbiomark import MultiplexConcentrationModel
from skbiomark.multiplex import nest_wells
group = pd.read_csv("clinical.csv", index_col=0)["group"]
X = nest_wells(pd.read_csv("wells.csv"), order=group.index)
MultiplexConcentrationModel(random_state=0, n_jobs=1).fit(X, group).summary().to_csv("summary.csv")
"""


def template() -> AnalyteSampler:
    """Two plates, two groups, a covariate and subjects. Curves keep near their usual shape."""
    wells = make_multiplex_study(2, n_per_group=3, fold_changes=[2], random_state=0).wells
    cells, rows = nest_wells(wells)["A"].tolist(), np.arange(12)
    usable = describe_plates(calibrations_of(cells))[0]
    plates = PlateSet.assemble(usable, Assumptions(True, False, DF))
    plates = replace(plates, priors=plates.priors * [1, 0.3, 1])
    readings, present = sample_readings(cells, plates.plates)
    study = SampleDesign(rows % 2, ["a", "b"], np.cos(rows)[:, None], ["c"], np.ones(1), rows // 2)
    regression = Regression.build(study, present, 0 * rows)
    return AnalyteSampler(plates, Points.gather(readings), regression, DF)


def draw_curves(plates: PlateSet, rng: np.random.Generator) -> np.ndarray:
    centre, sd, typical = plates.priors[0].T
    means, scatters = rng.normal(centre, sd), typical * np.sqrt(3 / rng.chisquare(3, 7))
    own = rng.normal(means, scatters, (len(plates.plates), 7))
    return np.concatenate([own.ravel(), rng.normal(*plates.noise_prior.T), means, np.log(scatters)])


def draw_population(
    model: PopulationModel, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and the log concentrations."""
    shape = model.n_groups, N_COMPONENTS
    coef = rng.multivariate_normal(model.coef_mean, np.linalg.inv(model.coef_precision))
    subject_sd, typical = abs(rng.normal(0, model.subject_prior_sd)), np.sqrt(rng.exponential())
    weight = rng.dirichlet(np.full(N_COMPONENTS, model.concentration / N_COMPONENTS), shape[0])
    offset = model.offset_scale * rng.standard_t(6, shape)
    sd, count = typical * np.sqrt(4 / rng.chisquare(4, shape)), np.zeros(shape)
    member = model.group, np.array([rng.choice(N_COMPONENTS, p=weight[g]) for g in model.group])
    np.add.at(count, member, 1)
    x = model.design @ coef + rng.normal(0, subject_sd, model.n_subjects)[model.subject]
    components = np.stack([weight, offset, sd, count], axis=2).ravel()
    position = np.concatenate([coef, [subject_sd, typical], components])
    return position, x + rng.normal(offset[member], sd[member])


def draw_signals(
    points: Points, x: np.ndarray, plates: PlateSet, draws: np.ndarray, rng: np.random.Generator
) -> Points:
    moments = [
        np.ravel(mean_and_variance(plates.frames[k], draws[k], np.array([value])))
        for k, value in zip(points.plate, x + points.offset, strict=True)
    ]
    mean, variance = np.repeat(moments, np.diff(points.bounds), axis=0).T
    return replace(points, signal=mean + np.sqrt(variance) * rng.standard_t(DF, len(mean)))


def rank_truth(sampler: AnalyteSampler, rng: np.random.Generator) -> pd.Series:
    plates, points = sampler.plates, sampler.points
    curves, (population, x) = draw_curves(plates, rng), draw_population(sampler.model, rng)
    draws = plates.by_plate(curves[None])
    blank_sd = np.sqrt(np.log(1 + np.exp(2 * draws[0, 0, 7]) + 1e-5))
    blanks = (draws[:, 0, 4] + draws[:, 0, 6])[plates.blank_plate]
    simulated = replace(
        plates,
        standards=draw_signals(plates.standards, 0, plates, draws, rng),
        log_blank=blanks + blank_sd * rng.standard_t(DF, len(blanks)),
    )
    x = x[np.argsort(sampler.layout.order)][points.sample]
    fitted = replace(sampler, plates=simulated, points=draw_signals(points, x, plates, draws, rng))
    run = fitted.sample(Targets(0, 400, 8000), rng, Monitor()).draws
    truth = sampler.report(np.concatenate([curves, population, [0]])[None])
    return pd.Series((run.pooled < truth).mean(axis=0), run.names)


def ranks(n_replicates: str) -> None:
    sampler = template()
    rows = [rank_truth(sampler, np.random.default_rng(seed)) for seed in range(int(n_replicates))]
    table = pd.DataFrame(rows)
    p_values = table.apply(lambda column: stats.kstest(column, "uniform").pvalue)
    print(f"{table.shape[1]} parameters; least p-values:\n{p_values.nsmallest(3).round(3)}")
    for level in (0.5, 0.95):
        print(
            f"{level:.0%} intervals cover {((table - 0.5).abs() < level / 2).mean(axis=None):.3f}"
        )


def release(python: str) -> None:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    for n_plates in (1, 3):
        study = make_multiplex_study(n_plates, fold_changes=[2, 4], random_state=n_plates)
        with tempfile.TemporaryDirectory() as folder:
            study.wells.to_csv(f"{folder}/wells.csv", index=False)
            study.clinical.to_csv(f"{folder}/clinical.csv")
            subprocess.run([python, "-c", RELEASE], cwd=folder, env=environment, check=True)
            theirs = pd.read_csv(f"{folder}/summary.csv", index_col=[0, 1])
        X = nest_wells(study.wells, order=study.clinical.index)
        ours = MultiplexConcentrationModel().fit(X, study.clinical["group"]).summary()
        widths = [table["upper"] - table["lower"] for table in (ours, theirs)]
        gaps = (ours["estimate"] - theirs["estimate"]).abs() / (widths[1] / 3.92)
        table = pd.DataFrame({"gap in SDs": gaps, "ratio of widths": widths[0] / widths[1]})
        kind = table.index.get_level_values(1).str.extract(r"^(mean|sd|log_fold|auc)")[0]
        print(table.groupby(kind.fillna("curves").to_numpy()).agg(["median", "max"]).round(2))


globals()[sys.argv[1]](sys.argv[2])
