"""An estimator's cross-fitting, made ready to be repeated on many outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..._core.crossfit import Fold, Rows, cross_fit
from ..._core.inputs.outcomes import Outcome
from ..._core.inputs.parameters import Floats
from ..solver._metrics import concordance
from ..solver._regression import Adjustment, Estimates
from ._resampling import NullModel

# From training outcomes to the test fold's biomarkers, by subject, outcome and marker.
Refit = Callable[[list[Outcome]], Floats]

_SMALLEST_FOLD = 4


@dataclass
class Procedure:
    """`prepare_fold` does a fold's outcome-free work, and is called once per fold.

    Biomarkers rise with risk here. `signs` turns them the way the estimator's `transform` does.
    `batch_size` is how many outcomes are worth handling at once.
    """

    names: list[str]
    covariates: Floats
    outcome: Outcome
    folds: list[Fold]
    prepare_fold: Callable[[Rows, Rows], Refit]
    signs: Floats
    batch_size: int
    flag: str = ""
    _refits: dict[bytes, Refit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        n_subjects = len(self.covariates)
        if n_subjects < _SMALLEST_FOLD * len(self.folds):
            raise ValueError(
                f"Outcomes are resampled within folds, and {n_subjects} subjects in "
                f"{len(self.folds)} folds leave under {_SMALLEST_FOLD} in each. Lower cv."
            )
        self.adjustment = Adjustment.of(self.covariates)
        self.null_model = NullModel(self.adjustment, self.outcome, self.folds)

    def out_of_fold(self, outcomes: list[Outcome]) -> Floats:
        """Return the cross-fitted biomarkers by outcome, marker and subject."""

        def refit(train: Rows, test: Rows) -> Floats:
            if (key := test.tobytes()) not in self._refits:
                self._refits[key] = self.prepare_fold(train, test)
            return self._refits[key]([outcome.take(train) for outcome in outcomes])

        return np.moveaxis(cross_fit(refit, self.folds), 0, -1)

    def observe(self) -> tuple[Floats, Estimates, Floats]:
        """Return the real outcome's cross-fitted biomarkers, their effects and concordances."""
        outcome = ranked = self.outcome
        biomarkers = self.out_of_fold([outcome])[0]
        if not outcome.is_discrete:
            ranked = replace(outcome, response=np.ones_like(outcome.weight), time=-outcome.response)
        agreement = np.array([concordance(ranked, biomarker) for biomarker in biomarkers])
        return biomarkers, self.adjustment.regress(biomarkers, outcome), agreement

    def null_z(self, rng: np.random.Generator, count: int) -> Floats:
        """Repeat everything on `count` null outcomes, and return a row of z for each."""
        outcomes = [self.null_model.draw(rng) for _ in range(count)]
        pairs = zip(self.out_of_fold(outcomes), outcomes, strict=True)
        return np.array([self.adjustment.regress(*pair).z for pair in pairs])
