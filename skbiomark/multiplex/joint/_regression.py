"""How log concentration depends on groups, covariates and subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Positions
from ._population import N_COMPONENTS, PER_COMPONENT, Mixture, PopulationModel

_GROUP_PRIOR_SD, _EFFECT_PRIOR_SD = 1.5, 2.0


@dataclass(frozen=True)
class SampleDesign:
    """What is known of each sample besides its wells.

    `covariates` are centred and divided by `scales`. With no groups there is one, named "all".
    With visits, each group at each visit is a group here.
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

    def model(self, reach: Floats, order: Positions) -> PopulationModel:
        """`reach` is the range of undiluted log concentrations that the standards cover."""
        count = self.n_groups
        mean = np.zeros(self.design.shape[1])
        covariance = np.eye(len(mean)) * _EFFECT_PRIOR_SD**2
        mean[:count] = reach.mean()
        covariance[:count, :count] = (np.ptp(reach) / 2 + 2) ** 2
        covariance[:count, :count] += np.eye(count) * _GROUP_PRIOR_SD**2 * (count > 1)
        for column in self.unit_columns:
            covariance[column, column] = np.ptp(reach) ** 2
        return PopulationModel(
            self.design[order],
            self.group[order],
            count,
            self.subject[order],
            self.n_subjects,
            mean,
            np.linalg.inv(covariance).astype(float),
        )

    def subject_sd(self, positions: Floats) -> Floats:
        return positions[:, self.design.shape[1]] * (self.n_subjects > 0)

    def law(self, positions: Floats, group: int) -> Mixture:
        """A group's law for an average subject with average covariates, by draw."""
        components = positions[:, self.design.shape[1] + 2 :]
        components = components.reshape(len(positions), -1, N_COMPONENTS, PER_COMPONENT)
        return Mixture.of(positions[:, group], components[:, group])

    def report(self, positions: Floats) -> dict[str, Floats]:
        names = [self.study.group_names[group] for group in self.groups]
        laws = {name: self.law(positions, k) for k, name in enumerate(names)}
        report = {f"mean[{name}]": law.mean for name, law in laws.items()}
        report |= {f"sd[{name}]": np.sqrt(law.variance) for name, law in laws.items()}
        for k, name in enumerate(self.study.covariate_names):
            report[f"coef[{name}]"] = positions[:, self.n_groups + k] / self.study.scales[k]
        for k, column in enumerate(self.unit_columns):
            report[f"unit_offset[{k + 2}]"] = positions[:, column]
        if self.n_subjects:
            report["subject_sd"] = self.subject_sd(positions)
        for name in names[1:]:
            report[f"log_fold_change[{name}]"] = laws[name].mean - laws[names[0]].mean
            report[f"auc[{name}]"] = laws[name].exceeds(laws[names[0]], self.subject_sd(positions))
        return report
