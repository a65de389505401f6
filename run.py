"""Install this checkout into .venv, then run an example or the tests, or build the manual.

python run.py quickstart
python run.py test [pytest options]
python run.py docs
"""

import argparse
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def build_inputs() -> str:
    """List what an install depends on or makes, with the time of each file's last change."""
    kernels = (ROOT / "skbiomark/_ext").rglob("*")
    files = [path for path in kernels if path.suffix in (".pyx", ".pxd", ".h", ".so", ".pyd")]
    files += [ROOT / "pyproject.toml", ROOT / "setup.py"]
    return "\n".join(f"{path} {path.stat().st_mtime_ns}" for path in sorted(files))


def install(extras: str) -> None:
    """Bring .venv up to date. Python files are used in place, so they need no new install."""
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=sys.platform != "win32")
    record = ENVIRONMENT / f"installed-{extras}.txt"
    if record.exists() and record.read_text(encoding="utf-8") == build_inputs():
        return
    print("Installing into .venv and compiling the kernels that have changed ...", flush=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet"]
    # An isolated build would get fresh headers each time, and so find every kernel out of date.
    for request in (
        project["build-system"]["requires"],
        ["--no-build-isolation", "--editable", f".[{extras}]"],
    ):
        if status := subprocess.call([*pip, *request], cwd=ROOT):
            sys.exit(status)
    record.write_text(build_inputs(), encoding="utf-8")


def main() -> int:
    examples = sorted(path.stem for path in ROOT.glob("examples/*.py"))
    parser = argparse.ArgumentParser(
        description="Set up skbiomark and run an example or the tests."
    )
    parser.add_argument("task", choices=[*examples, "test", "docs"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to the task")
    arguments = parser.parse_args()

    if arguments.task == "test":
        extras, task, folder = "test", ["-m", "pytest"], ROOT
    elif arguments.task == "docs":
        extras, task, folder = "docs", ["-m", "sphinx", "-W", "docs", "docs/_build/html"], ROOT
    else:
        extras, task, folder = "plot,io", [str(ROOT / f"examples/{arguments.task}.py")], Path.cwd()
    install(extras)
    return subprocess.call([str(PYTHON), *task, *arguments.options], cwd=folder)


if __name__ == "__main__":
    sys.exit(main())
