"""Read a formula, and refuse what the model cannot fit or could not repeat on new rows."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from keyword import iskeyword
from typing import Literal

from ..._core.messages import name_some

# Each works row by row, or remembers what it learned from the training rows.
FUNCTIONS = ("cr", "cc", "bs", "poly", "center", "scale", "log", "log2", "log10", "exp", "I")
_ARITHMETIC = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load),
)
_QUOTED = re.compile(r"`([^`]*)`")


@dataclass(frozen=True)
class FormulaFactor:
    """One side of an interaction. In `code`, the columns are called x0, x1 and so on."""

    label: str
    kind: Literal["column", "C", "titer", "computed"]
    columns: tuple[str, ...]
    code: str = ""


@dataclass(frozen=True)
class TiterFormula:
    """The terms besides the intercept, each a product of factors."""

    terms: tuple[tuple[FormulaFactor, ...], ...]

    def columns(self, *kinds: str) -> list[str]:
        """The columns of X that factors of these kinds use."""
        factors = (factor for term in self.terms for factor in term if factor.kind in kinds)
        return list(dict.fromkeys(name for factor in factors for name in factor.columns))

    @property
    def covariates(self) -> list[str]:
        return self.columns("column", "C", "computed")


def term_label(term: tuple[FormulaFactor, ...]) -> str:
    return ":".join(factor.label for factor in term)


def read_formula(text: object) -> TiterFormula:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"formula must be text such as 'arm * age', got {text!r}.")
    return _read_text(text)


@lru_cache(maxsize=128)
def _read_text(text: str) -> TiterFormula:
    # Importing formulaic takes longer than most fits.
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    masked, quoted = _mask_quoted_names(text)
    if "|" in masked:
        raise ValueError(f"Take '|' out of the formula {text!r}, and use random_effects instead.")
    try:
        parsed = Formula(masked)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read the formula {text!r}: {reason}") from None
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(
            f"The formula must be one right-hand side, got {text!r}. Pass the titers as y."
        )
    if not any(term.degree == 0 for term in parsed):
        raise ValueError("The formula must keep its intercept. marginal_means gives group means.")
    terms = tuple(
        tuple(_read_factor(each.expr, each.eval_method.value, quoted) for each in term.factors)
        for term in parsed
        if term.degree
    )
    _check_terms(formula := TiterFormula(terms))
    return formula


def _mask_quoted_names(text: str) -> tuple[str, dict[str, str]]:
    """Put plain names in place of those in backticks, which formulaic can take for code."""
    aliases = {
        name: name
        if name.isascii() and name.isidentifier() and not iskeyword(name)
        else f"_quoted_{k}_"
        for k, name in enumerate(_QUOTED.findall(text))
    }
    masked = _QUOTED.sub(lambda found: aliases[found[1]], text)
    return masked, {alias: name for name, alias in aliases.items() if alias != name}


def _check_terms(formula: TiterFormula) -> None:
    for term in formula.terms:
        if len(term) > 1 and any(factor.kind == "titer" for factor in term):
            raise ValueError(
                f"{term_label(term)!r} cannot be fitted: a censored covariate can only be a term "
                "on its own. Do not use the log of the written titer instead, since its censoring "
                "creates false interactions. Fit each group separately to see its slope."
            )
    for kind, others in (("titer", ("column", "C", "computed")), ("C", ("column", "computed"))):
        if both := [name for name in formula.columns(kind) if name in formula.columns(*others)]:
            raise ValueError(f"The formula uses {both[0]!r} both inside {kind}() and outside it.")


def _read_factor(masked: str, method: str, quoted: dict[str, str]) -> FormulaFactor:
    if method == "lookup":
        name = quoted.get(masked, masked)
        return FormulaFactor(name, "column", (name,))
    label = re.sub(r"\w+", lambda m: f"`{quoted[m[0]]}`" if m[0] in quoted else m[0], masked)
    tree = ast.parse(masked, mode="eval").body
    match tree:
        case ast.Call(ast.Name("C" | "titer" as kind), [ast.Name(name)], []):
            return FormulaFactor(label, kind, (quoted.get(name, name),))
    columns: list[str] = []
    _rename_columns(tree, label, quoted, columns)
    if not columns:
        raise ValueError(f"{label!r} in the formula uses no column of X.")
    return FormulaFactor(label, "computed", tuple(columns), ast.unparse(tree))


def _rename_columns(node: ast.AST, label: str, quoted: dict[str, str], columns: list[str]) -> None:
    """Collect the columns and number them in place, so that no name is ever evaluated."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        if (name := quoted.get(node.id, node.id)) not in columns:
            columns.append(name)
        node.id = f"x{columns.index(name)}"
    elif isinstance(node, ast.Call):
        children = [*node.args, *node.keywords]
        _check_call(node, label)
    elif not isinstance(node, _ARITHMETIC):
        raise ValueError(
            f"{label!r} in the formula is more than arithmetic on columns. Put an unusual column "
            "name in backticks, or compute the column beforehand."
        )
    for child in children:
        _rename_columns(child, label, quoted, columns)


def _check_call(call: ast.Call, label: str) -> None:
    function = ast.unparse(call.func).removeprefix("np.")
    if function in ("titer", "C"):
        raise ValueError(
            f"{label!r} cannot be fitted: {function}() takes one column and nothing else, and "
            "cannot stand inside another function."
            + " The first level of a pandas category is the reference."
            * (function == "C")
        )
    if function not in FUNCTIONS:
        raise ValueError(
            f"{label!r} in the formula calls {function!r}, which is not one of "
            f"{name_some(('titer', 'C', *FUNCTIONS), most=20, quote=False)}."
        )
    call.func = ast.Name(function)
    if function == "bs" and all(keyword.arg != "extrapolation" for keyword in call.keywords):
        # A held-out row may lie beyond the training rows.
        call.keywords.append(ast.keyword("extrapolation", ast.Constant("extend")))
