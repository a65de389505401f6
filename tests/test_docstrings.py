"""Every public object is documented in full, and its example runs."""

import doctest
import importlib
import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpydoc.docscrape import NumpyDocString

import skbiomark

MODULES = [importlib.import_module(f"skbiomark.{name}") for name in skbiomark._SUBPACKAGES]
PUBLIC = {
    f"{module.__name__.partition('.')[2]}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
}
METHODS = {
    f"{name}.{method}": function
    for name, owner in PUBLIC.items()
    if inspect.isclass(owner)
    for method, function in inspect.getmembers(owner, inspect.isfunction)
    if not method.startswith("_") and function.__module__.startswith("skbiomark")
}
CALLABLES = METHODS | {
    name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or hasattr(each, "fit")
}


@pytest.mark.parametrize("name", CALLABLES)
def test_parameters_and_results_are_described(name):
    target = CALLABLES[name]
    text = inspect.getdoc(target)
    assert not re.search(r"^\s*\{[\w, ]+\}$", text, re.MULTILINE), "an unfilled placeholder"
    sections = NumpyDocString(text)
    described = {each: entry for entry in sections["Parameters"] for each in entry.name.split(", ")}
    parameters = inspect.signature(target).parameters.values()
    named = [p for p in parameters if p.name != "self" and p.kind != p.VAR_KEYWORD]
    if not any(p.kind == p.VAR_KEYWORD for p in parameters):
        assert set(described) == {p.name for p in named}
    for parameter in named:
        assert described[parameter.name].type
        assert described[parameter.name].desc
        assert not re.fullmatch(r"(typing\.)?Any( \| None)?", str(parameter.annotation))
    assert sections["Attributes" if inspect.isclass(target) else "Returns"]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "pd": pd, name.partition(".")[2]: PUBLIC[name]}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    assert test.examples
    failed = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed
    plt.close("all")
    assert not failed
