"""How often the checks on a dilution series refuse honest titers, and faulty ones.

    python -m benchmarks.titer.refusals [honest] [power] [folds] [real] [groups] [REPEATS]

A design is a population of latent titers, a way to write them, and a sample size. The samples pass
through the same two calls as in a fit or a report.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import shared_folder
from skbiomark.titer.parsing._parse import check_ends, read_titers
from skbiomark.titer.parsing._series import DilutionSeries
from skbiomark.titer.parsing._tally import TiterTally

SIZES = 12, 20, 50, 100, 300, 1000, 5000
# Draws log2 titers, with 0 at a titer of 10.
Population = Callable[[np.random.Generator, int], np.ndarray]


def normal(mean, sd, rng, n):
    return rng.normal(mean, sd, n)


def gamma(mean, shape, rng, n):
    return mean + np.log2(rng.gamma(shape, 1 / shape, n))


def heavy_tails(mean, sd, rng, n):
    return mean + sd * rng.standard_t(4, n).clip(-12, 12)


def gradient(mean, width, sd, rng, n):
    return rng.normal(mean + width * rng.uniform(-0.5, 0.5, n), sd)


def two_groups(mean, distance, share, sds, rng, n):
    is_high = rng.random(n) < share
    return rng.normal(mean + distance * is_high, np.where(is_high, sds[1], sds[0]))


def nonresponders(share, mean, sd, rng, n):
    return np.where(rng.random(n) < share, -9, rng.normal(mean, sd, n))


def subjects(mean, sd, rng, n):
    """Eleven strains a subject, as in a landscape."""
    subject, strain = np.divmod(np.arange(n), 11)
    return rng.normal(mean + rng.normal(0, sd, n)[subject] - 0.3 * strain, 0.8)


def family(draw: Callable[..., np.ndarray], *settings) -> list[Population]:
    return [partial(draw, *values) for values in product(*settings)]


def floor(latent, lod=10, fold=2, negative=0.0, top=np.inf):
    steps = np.floor((latent - np.log2(lod / 10)) / np.log2(fold))
    return np.where(steps < 0, negative, np.minimum(lod * float(fold) ** steps, top))


def averaged(mean, n_repeats, is_geometric, rng, n):
    """Titers as written: the mean of repeats that differ with an SD of half a step."""
    repeats = floor(rng.normal(rng.normal(mean, 1.5, n), 0.5, (n_repeats, n)), negative=5)
    return np.exp(np.log(repeats).mean(0)).round(1) if is_geometric else repeats.mean(0).round()


SPREADS = (0.7, 0.7), (1, 1), (2, 0.7), (0.7, 2), (1.5, 1.5)
POPULATIONS = {
    "Log-normal": family(normal, (-2, -0.7, 0.5, 2, 3.25, 6.5), (0.5, 0.7, 1, 1.5, 2, 3)),
    "Gamma": family(gamma, (0, 2.3, 5.6), (0.5, 1, 2.5, 8)),
    "Heavy tails": family(heavy_tails, (0, 2.5, 5), (0.7, 1.5)),
    "A uniform covariate": family(gradient, (1, 4.5), (3, 6), (0.7, 1)),
    "Two groups": family(two_groups, (-1.5, 1.5), (2, 3.5, 6), (0.25, 0.7), SPREADS),
    "Non-responders": family(nonresponders, (0.1, 0.4, 0.7), (2.5, 4, 6.3), (0.7, 1, 2)),
    "Repeated subjects": family(subjects, (2, 5.5), (0.8, 1.5)),
}


def honest_designs() -> Iterator[tuple[str, str, Callable[..., np.ndarray], dict]]:
    """0 for a negative, with no keyword, is the way of writing that meets every check."""
    for name, populations in POPULATIONS.items():
        for draw in populations:
            yield name, str(draw.args), lambda rng, n, draw=draw: floor(draw(rng, n)), {}
    for draw in family(normal, (-1.5, 0, 3), (0.7, 1.5, 3)):
        write = lambda rng, n, draw=draw: floor(draw(rng, n), negative=5)  # noqa: E731
        yield "Negatives written as 5", str(draw.args), write, {}
    for draw in family(normal, (3, 5, 7), (1, 2)):
        write = lambda rng, n, draw=draw: floor(draw(rng, n), 40, top=1280)  # noqa: E731
        yield "Stated limits, 40 and 1280", str(draw.args), write, {"lod": 40, "uloq": 1280}
    for draw in family(averaged, (0, 4), (2, 3, 4), (True, False)):
        yield "Means of 2 to 4 repeats", str(draw.args), draw, {}


def verdict(titers: np.ndarray, options: dict, fitted: TiterTally | None = None) -> str:
    """Return the message that refuses the titers, "warned", or nothing."""
    series = DilutionSeries(**options)
    try:
        read = read_titers(pd.Series(titers, copy=False), series, "y", fitted=fitted)
        if fitted is None:
            check_ends({"y": read}, series)
    except ValueError as error:
        return str(error)
    except UserWarning:
        return "warned"
    return ""


def is_refusal(message: str) -> bool:
    return message not in ("", "warned")


def honest(repeats: int) -> None:
    rows = []
    for number, (name, setting, draw, options) in enumerate(honest_designs()):
        for n in SIZES:
            rng = np.random.default_rng([5, number, n])
            found = [verdict(draw(rng, n), options) for _ in range(repeats)]
            # A second look at suspect designs, on new samples, tells a high rate from bad luck.
            again = np.nan
            if (n_refused := sum(map(is_refusal, found))) >= max(2, 0.005 * repeats):
                again = np.mean([is_refusal(verdict(draw(rng, n), options)) for _ in range(4000)])
            rows.append(
                (name, setting, n, n_refused / repeats, found.count("warned") / repeats, again)
            )
    table = pd.DataFrame(rows, columns=["family", "setting", "n", "refused", "warned", "again"])
    table[["refused", "warned", "again"]] *= 100
    print(f"{len(table):,} designs, {repeats} samples each: {table['refused'].mean():.3f}% refused")
    print(table.pivot_table("refused", "family", "n", sort=False).round(2).to_string())
    print("Warned:", table.groupby("family", sort=False)["warned"].mean().round(2), sep="\n")
    print("The worst designs:", table.nlargest(10, "again").to_string(), sep="\n", flush=True)


def with_stray(value: float, rng: np.random.Generator, n: int) -> np.ndarray:
    return np.append(floor(rng.normal(2, 1.5, n - 1)), value)


FAULTS = {
    "0 below 40, half negative": ("lod", {}, lambda r, n: floor(r.normal(2, 1.5, n), 40)),
    "0 below 40, a fifth negative": ("lod", {}, lambda r, n: floor(r.normal(3.7, 2, n), 40)),
    "0 below 20, half negative": ("lod", {}, lambda r, n: floor(r.normal(1, 1.5, n), 20)),
    "Four-fold": ("fold", {}, lambda r, n: floor(r.normal(4, 2, n), fold=4)),
    "Three-fold, lod=10": ("fold", {"lod": 10}, lambda r, n: floor(r.normal(4, 2, n), fold=3)),
    "Log2 codes, lod=10": (
        "log2_codes",
        {"lod": 10},
        lambda r, n: np.floor(r.normal(4.5, 2, n)).clip(0),
    ),
    "8, 16, 32 ...": ("lod", {}, lambda r, n: floor(r.normal(3, 2, n), 8, negative=4)),
    "Continuous": ("exact", {}, lambda r, n: (10 * 2 ** r.normal(3, 2, n)).round(1)),
    "One 999": ("999", {}, partial(with_stray, 999)),
    "One date": ("date", {}, lambda r, n: with_stray(r.integers(36526, 47484), r, n)),
    "10% at the top": ("uloq", {}, lambda r, n: floor(r.normal(4.44, 2, n), top=1280)),
    "28% at the top": ("uloq", {}, lambda r, n: floor(r.normal(5.83, 2, n), top=1280)),
    "50% at the top": ("uloq", {}, lambda r, n: floor(r.normal(7, 2, n), top=1280)),
}


def power(repeats: int) -> None:
    """Percentages refused with the right remedy; after the slash, with warnings too."""
    rng, rows = np.random.default_rng(2), {}
    for (name, (remedy, options, draw)), n in product(FAULTS.items(), SIZES):
        found = [verdict(draw(rng, n), options) for _ in range(repeats)]
        refused, warned = sum(remedy in each for each in found), found.count("warned")
        text = f"{100 * refused / repeats:.0f}"
        rows.setdefault(name, {})[n] = text + f" / {100 * (refused + warned) / repeats:.0f}" * (
            warned > 0
        )
    print(pd.DataFrame(rows).T.to_string(), flush=True)


def refused_folds(titers: np.ndarray, options: dict, fold: np.ndarray) -> tuple[int, int]:
    """Count the folds whose training rows are refused, and those whose held-out rows are."""
    n_training = n_held_out = 0
    for k in np.unique(fold):
        if is_refusal(verdict(titers[fold != k], options)):
            n_training += 1
        else:
            fitted = read_titers(pd.Series(titers[fold != k]), DilutionSeries(**options), "y").tally
            n_held_out += is_refusal(verdict(titers[fold == k], options, fitted))
    return n_training, n_held_out


def folds(repeats: int) -> None:
    rng, designs = np.random.default_rng(3), list(honest_designs())
    for n in SIZES:
        counts = []
        for at in rng.integers(len(designs), size=10 * repeats):
            draw, options = designs[at][2:]
            if not is_refusal(verdict(titers := draw(rng, n), options)):
                counts.append(refused_folds(titers, options, rng.permutation(n) % 5))
        training, held_out = 100 * np.mean(np.array(counts) > 0, axis=0)
        print(f"{n:5} titers: a training fold refused in {training:.2f}%, held-out {held_out:.2f}%")


def real_sets() -> Iterator[tuple[str, np.ndarray, dict]]:
    def read(name: str, **options) -> pd.DataFrame:
        return pd.read_csv(shared_folder() / "data/titers" / name, **options)

    codes = {"lod": 100, "log2_codes": True}
    for name, table, options in [
        ("UGAFluVac", read("ugafluvac.csv.gz")["post"], {}),
        ("Smith", read("smith_h3n2_wide.csv", index_col=0), {}),
        ("Bedford", read("bedford_h3n2_long.csv.gz")["titer"], {}),
        ("Ha Nam", read("hanam_h3n2_wide.csv", index_col=[0, 1]), {}),
        ("Yale", read("yale_hai.csv")["post"], {"lod": 8}),
        ("Polio", read("hk_polio_neut.csv")[["pv1", "pv2", "pv3"]], {"lod": 8}),
        ("Foxes", read("fox_lepto_log2.csv")["pomona"], codes),
        ("Innsbruck", read("innsbruck_sars2_wide.csv", index_col=0), {"reading": "exact"}),
    ]:
        cells = pd.Series(table.to_numpy().ravel()).dropna()
        yield name, cells[cells != "*"].to_numpy(), options


def real(repeats: int) -> None:
    """Percentages of random subsets refused, and the refusals in ten-fold cross-validation."""
    rng, rows = np.random.default_rng(4), {}
    for name, titers, options in real_sets():
        rows[name] = {"whole": verdict(titers, options) or "read"}
        rows[name]["folds"] = refused_folds(titers, options, rng.permutation(len(titers)) % 10)
        for n in SIZES[:5]:
            found = [verdict(rng.choice(titers, n, False), options) for _ in range(repeats)]
            rows[name][n] = round(100 * np.mean([is_refusal(each) for each in found]), 1)
    print(pd.DataFrame(rows).T.to_string(), flush=True)


def groups(_: int) -> None:
    """The real sets in the parts that a user might take alone."""
    folder = shared_folder() / "data/titers"
    uga, bedford = (
        pd.read_csv(folder / f"{name}.csv.gz") for name in ("ugafluvac", "bedford_h3n2_long")
    )
    smith = pd.read_csv(folder / "smith_h3n2_wide.csv", index_col=0)
    hanam = pd.read_csv(folder / "hanam_h3n2_wide.csv", index_col=[0, 1])
    for name, parts in {
        "UGAFluVac by strain and season": uga.groupby(["strain", "season"])["post"],
        "UGAFluVac by subject and season": uga.groupby(["subject", "season"])["post"],
        "Ha Nam by strain": hanam.items(),
        "Smith by serum": smith.items(),
        "Bedford by source": bedford.groupby("source")["titer"],
    }.items():
        found = [verdict(titers.to_numpy(), {}) for _, titers in parts]
        print(f"{name}: {sum(map(is_refusal, found))} of {len(found)} refused")
        print(*[f"  {each:.110}" for each in found if each][:20], sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("error")
    parts = {part.__name__: part for part in (honest, power, folds, real, groups)}
    repeats = next((int(word) for word in sys.argv[1:] if word.isdigit()), 500)
    for name in [word for word in sys.argv[1:] if not word.isdigit()] or parts:
        parts[name](repeats)
