"""Imports point one way, and the five parts do not know each other."""

import ast
import importlib
from collections import Counter, defaultdict
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skbiomark

ROOT = Path(__file__).parents[1]
PARTS = ["cells", "multiplex", "qindex", "quantico", "titer"]
LAYERS = {"_ext": 0, "_core": 1, **dict.fromkeys(PARTS, 2), "datasets": 3, "plot": 3}


def imported_modules(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_every_folder_has_a_layer():
    assert {path.parent.name for path in ROOT.glob("skbiomark/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_point_down_and_use_only_public_scikit_learn(folder):
    for path in (ROOT / "skbiomark" / folder).rglob("*.py"):
        for module in imported_modules(path):
            top, *rest = module.split(".")
            if top == "skbiomark" and rest[:1] != [folder]:
                assert LAYERS.get(rest[0], 9) < LAYERS[folder], f"{path} imports {module}"
            if top in ("sklearn", "sksurv"):
                assert not any(name.startswith("_") for name in rest), f"{path} imports {module}"


def source_files(folder=""):
    return sorted((ROOT / "skbiomark" / folder).rglob("*.py"))


@pytest.mark.parametrize("folder", LAYERS)
def test_only_the_public_names_of_a_part_are_imported_from_outside_it(folder):
    for path in source_files(folder):
        for module in imported_modules(path):
            top, part, *rest = [*module.split("."), ""]
            if top == "skbiomark" and part in PARTS and part != folder and rest[0]:
                public = importlib.import_module(f"skbiomark.{part}").__all__
                assert rest[0] in public, f"{path} imports {module}"


def test_each_module_of_the_core_serves_several_parts():
    users = defaultdict(set)
    for path in source_files():
        owner = path.relative_to(ROOT).with_suffix("").parts
        for module in imported_modules(path):
            user = ".".join(owner) if owner[1] == "_core" else owner[1]
            users[module.rpartition(".")[0]].add(user)

    def parts_served(module, seen=()):
        direct = users[module] - set(seen)
        through_core = (parts_served(each, (*seen, module)) for each in direct - set(LAYERS))
        return (direct & set(LAYERS)).union(*through_core)

    for path in source_files("_core"):
        if path.stem != "__init__":
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            assert len(parts_served(module)) > 1, module


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in source_files()
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_warning_goes_through_one_function():
    direct = [p.name for p in source_files() if "warnings.warn" in p.read_text(encoding="utf-8")]
    assert direct == ["messages.py"]


def test_the_five_estimators_are_at_the_top():
    assert [getattr(skbiomark, name).__name__ for name in skbiomark.__all__] == [
        "CensoredTiterRegressor",
        "MultiplexConcentrationModel",
        "NonlinearQIndex",
        "QuanticoRegressor",
        "QuantileIndexRegressor",
    ]
    with pytest.raises(AttributeError, match="nothing"):
        _ = skbiomark.nothing
