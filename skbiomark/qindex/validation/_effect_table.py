"""The effects of ready-made biomarkers in an independent test set."""

from typing import Any

import numpy as np
import pandas as pd

from ..._core.blas import single_threaded_blas
from ..._core.inputs.parameters import Floats, check_choice
from ..._core.wald import chi_square_tail, critical_value
from ..solver._regression import Adjustment, Estimates
from ._hazards import proportional_hazards_p_value
from ._tables import BiomarkerStudy, contrasts, effect_columns, finish_table


def effect_table(
    biomarkers: Any,
    y: Any,
    covariates: Any = None,
    *,
    family: str = "auto",
    per: str = "iqr",
    level: float = 0.95,
) -> pd.DataFrame:
    """Regress the outcome on each biomarker in turn, in subjects that played no part in making it.

    Intervals and tests are Wald's, and Cox models use Efron's treatment of ties. They are not
    valid for biomarkers that were fitted to these subjects, even by cross-fitting: use
    `cross_fit_test` or `optimism_corrected_effect` for those.

    Parameters
    ----------
    biomarkers : DataFrame, Series or array
        A row per subject and a column per biomarker.
    y : structured array, DataFrame of (event, time), labels or numbers
        The outcome.
    covariates : DataFrame, Series or array, optional
        Adjusted for linearly. Text and categories are treatment-coded.
    family : {"auto", "cox", "binomial", "gaussian", "poisson"}
        As in `QuantileIndexRegressor`.
    per : {"iqr", "unit"}
        The change in a biomarker that its effect refers to. "iqr" is its IQR in these subjects
        (its standard deviation, if that is 0), or high against low if it has two values.
    level : float
        The intervals' coverage.

    Returns
    -------
    DataFrame
        A row per biomarker: `effect`, `lower`, `upper`, `p_value`, the change `per`, the
        `measure`, `n_subjects`, `n_events` and a `flag`, which is empty if all is well. Cox
        models add `ph_p_value`, the test of proportional hazards. With covariates, the first four
        are adjusted, and appear unadjusted as `univariable_effect` and so on.
    """
    check_choice("per", per, ("iqr", "unit"))
    study = BiomarkerStudy.read(biomarkers, y, covariates, family)
    values, outcome = study.values, study.outcome
    change = contrasts(values) if per == "iqr" else np.ones(len(values))

    def wald_table(estimates: Estimates) -> dict[str, Floats]:
        coef, se, df = estimates.coef * change, estimates.se * change, estimates.residual_df
        margin = critical_value(level, df) * se
        p_value = chi_square_tail((coef / se) ** 2, 1, df)
        return effect_columns(coef, coef - margin, coef + margin, p_value, outcome.family)

    with single_threaded_blas():
        adjustment = Adjustment.of(study.covariates)
        estimates = adjustment.regress(values, outcome)
        columns: dict[str, Any] = wald_table(estimates)
        if outcome.family == "cox":
            columns["ph_p_value"] = [
                proportional_hazards_p_value(adjustment.basis, x, estimates.predictor(k), outcome)
                if np.isfinite(estimates.se[k])
                else np.nan
                for k, x in enumerate(values)
            ]
        if covariates is not None:
            alone = wald_table(Adjustment(study.covariates[:, :0]).regress(values, outcome))
            columns |= {f"univariable_{name}": column for name, column in alone.items()}
    return finish_table({**columns, "per": change}, study.names, outcome, estimates.flags())
