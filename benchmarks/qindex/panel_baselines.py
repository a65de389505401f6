"""What an analyst would try instead of an index. Each returns the risk of new subjects."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sksurv.ensemble import RandomSurvivalForest

from skbiomark._core.inputs.outcomes import Outcome, read_outcome
from skbiomark.qindex.solver._penalized import make_likelihood

PENALTIES = np.logspace(5, -1, 13)


def ridge_path(X: np.ndarray, outcome: Outcome, penalties: np.ndarray) -> list[np.ndarray]:
    """Newton's method on the principal components, with a free intercept first."""
    left, singular, right = np.linalg.svd(X, full_matrices=False)
    likelihood = make_likelihood(np.c_[np.ones(len(X)), left * singular], outcome, "breslow")
    coef, path = np.zeros(len(singular) + 1), []
    for penalty in penalties:
        diagonal = np.r_[1e-6, np.full(len(singular), penalty)]
        for _ in range(50):
            _, gradient, hessian = likelihood.evaluate(coef)
            step = np.linalg.solve(hessian + np.diag(diagonal), gradient + diagonal * coef)
            coef = coef - step
            if step @ (gradient + diagonal * (coef + step)) < 1e-2:
                break
        path.append(np.r_[coef[0], coef[1:] @ right])
    return path


def ridge(X: pd.DataFrame, y: object, new: pd.DataFrame) -> np.ndarray:
    """On standardised columns, with the penalty that has the best five-fold likelihood."""
    outcome = read_outcome(y, X.index)
    centre, scale = X.mean(), X.std().replace(0, 1)
    values, losses = ((X - centre) / scale).to_numpy(), np.zeros(len(PENALTIES))
    matrix = np.ascontiguousarray(np.c_[np.ones(len(X)), values])
    for train, _ in StratifiedKFold(5, shuffle=True, random_state=0).split(X, outcome.response):
        for k, coef in enumerate(ridge_path(values[train], outcome.take(train), PENALTIES)):
            predictor = (matrix @ coef)[:, None]
            everyone = make_likelihood(predictor, outcome, "breslow")
            trained = make_likelihood(predictor[train], outcome.take(train), "breslow")
            losses[k] += everyone.evaluate(np.ones(1))[0] - trained.evaluate(np.ones(1))[0]
    coef = ridge_path(values, outcome, PENALTIES[: np.nanargmin(losses) + 1])[-1]
    return ((new - centre) / scale).to_numpy() @ coef[1:]


def forest(X: pd.DataFrame, y: object, new: pd.DataFrame) -> np.ndarray:
    if isinstance(y, pd.DataFrame):
        model = RandomSurvivalForest(200, low_memory=True, random_state=0)
        return model.fit(X, y.to_records(index=False)).predict(new)
    return RandomForestClassifier(200, random_state=0).fit(X, y).predict_proba(new)[:, 1]
