"""Sphinx configuration. Building the manual also runs its examples and draws their figures."""

import contextlib
import io
import re
import tempfile
import warnings
from importlib.metadata import version as installed_version
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

project = "skbiomark"
release = installed_version("skbiomark")
copyright = "2027, the skbiomark developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme = "furo"
exclude_patterns = ["_build"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
templates_path = ["_templates"]
autosummary_ignore_module_all = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
add_module_names = False
html_title = "skbiomark"

HERE = Path(__file__).parent
# Blocks marked `py` need the reader's own files, and are not run.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


def run_examples(name: str, text: str) -> str:
    """Run a page's examples in order, and put each one's output and figures after it."""
    namespace: dict[str, object] = {"__name__": "__main__"}
    figures = HERE / "_build" / "figures"
    figures.mkdir(parents=True, exist_ok=True)

    def run(block: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block[1], name, "exec"), namespace)
        shown = (
            f"{block[0]}\n```text\n{printed.getvalue()}```\n" if printed.getvalue() else block[0]
        )
        for number in plt.get_fignums():
            path = figures / f"{Path(name).name}-{block.start()}-{number}.png"
            plt.figure(number).savefig(path, dpi=110)
            shown += f"\n![The figure that this example draws](/_build/figures/{path.name})\n"
        plt.close("all")
        return shown

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", UserWarning)
        return EXAMPLE.sub(run, text)


def on_source_read(app: object, name: str, source: list[str]) -> None:
    source[0] = run_examples(name, source[0])


def setup(app) -> None:
    matplotlib.use("Agg")
    run_examples("README", (HERE.parent / "README.md").read_text(encoding="utf-8"))
    app.connect("source-read", on_source_read)
