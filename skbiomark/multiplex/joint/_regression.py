"""How log concentration depends on groups, covariates and subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from ..._core.arrays import Floats, Positions


@dataclass(frozen=True)
class SampleDesign:
    """What is known of each sample besides its wells.

    `covariates` are centred and divided by `scales`. With no groups there is one, named "all".
    """

    group: Positions
    group_names: list[str]
    covariates: Floats
    covariate_names: list[str]
    scales: Floats
    subject: Positions | None

    @classmethod
    def pooled(cls, n_samples: int) -> Self:
        return cls(
            np.zeros(n_samples, np.intp), ["all"], np.empty((n_samples, 0)), [], np.empty(0), None
        )

    @property
    def is_pooled(self) -> bool:
        return len(self.group_names) == 1 and not self.covariate_names and self.subject is None


@dataclass(frozen=True)
class Regression:
    """The study as one analyte sees it: only the samples, groups and subjects with readings.

    The design has a column per group, per covariate, and per unit after the first. `groups`
    gives the study's number of each group here.
    """

    study: SampleDesign
    design: Floats
    group: Positions
    groups: Positions
    subject: Positions
    n_subjects: int

    @classmethod
    def build(cls, study: SampleDesign, present: Positions, unit: Positions) -> Self:
        groups, group = np.unique(study.group[present], return_inverse=True)
        subject, n_subjects = np.zeros(len(present), np.intp), 0
        if study.subject is not None:
            subject = np.unique(study.subject[present], return_inverse=True)[1]
            n_subjects = subject.max() + 1
        indicators = np.eye(len(groups))[group], np.eye(unit.max() + 1)[unit, 1:]
        design = np.hstack([indicators[0], study.covariates[present], indicators[1]])
        return cls(study, design, group, groups, subject, n_subjects)

    @property
    def n_groups(self) -> int:
        return len(self.groups)

    @property
    def unit_columns(self) -> range:
        return range(self.n_groups + len(self.study.covariate_names), self.design.shape[1])

    def split(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the coefficients, and the groups' and the subjects' standard deviations."""
        n_coefs = self.design.shape[1]
        sd = np.exp(parameters[:, n_coefs : n_coefs + self.n_groups + (self.n_subjects > 0)])
        return parameters[:, :n_coefs], sd[:, : self.n_groups], sd[:, self.n_groups :].sum(axis=1)

    def report(self, parameters: Floats) -> dict[str, Floats]:
        coef, sd, subject_sd = self.split(parameters)
        names = [self.study.group_names[group] for group in self.groups]
        report = {f"mean[{name}]": coef[:, k] for k, name in enumerate(names)}
        report |= {f"sd[{name}]": sd[:, k] for k, name in enumerate(names)}
        for k, name in enumerate(self.study.covariate_names):
            report[f"coef[{name}]"] = coef[:, self.n_groups + k] / self.study.scales[k]
        for k, column in enumerate(self.unit_columns):
            report[f"unit_offset[{k + 2}]"] = coef[:, column]
        if self.n_subjects:
            report["subject_sd"] = subject_sd
        for k, name in enumerate(names[1:], 1):
            difference = coef[:, k] - coef[:, 0]
            report[f"log_fold_change[{name}]"] = difference
            report[f"auc[{name}]"] = population_auc(difference, sd[:, k], sd[:, 0], subject_sd)
        return report


def population_auc(
    difference: Floats, sd: Floats, other_sd: Floats, subject_sd: Floats | float
) -> Floats:
    """The chance that a new subject of one group exceeds a new subject of the other."""
    return ndtr(difference / np.sqrt(sd**2 + other_sd**2 + 2 * subject_sd**2))
