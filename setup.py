"""Build the Cython extensions. All other metadata is in pyproject.toml."""

import os
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# .ci/sanitize sets this.
SANITIZE = bool(os.environ.get("SKBIOMARK_SANITIZE"))
COMPILE_ARGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-g0"]
if SANITIZE:
    COMPILE_ARGS = ["-O0", "-g1", "-fsanitize=address"]
elif sys.platform == "win32":
    COMPILE_ARGS = []

COMMON = Path("skbiomark/_ext/common")
# Cython's support code for memoryviews is compiled once, into this module.
UTILITIES = "skbiomark._ext.common.cython_utilities"


class BuildChanged(build_ext):
    """An editable install keeps its output, so that the next compiles only what has changed."""

    def run(self) -> None:
        if self.editable_mode:
            self.build_lib = "build/editable"
        super().run()


kernels = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        depends=["setup.py", *(header.as_posix() for header in COMMON.glob("*.h"))],
        include_dirs=[np.get_include(), COMMON.as_posix()],
        library_dirs=[str(Path(np.__file__).parent / "random/lib")],
        libraries=["npyrandom"] if sys.platform == "win32" else ["npyrandom", "m"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=COMPILE_ARGS,
    )
    for source in sorted(Path("skbiomark/_ext").rglob("*.pyx"))
]
utilities = Extension(UTILITIES, ["build/cython_utilities.c"], extra_compile_args=COMPILE_ARGS)

setup(
    ext_modules=cythonize(
        [*kernels, utilities],
        build_dir="build/cython",
        shared_utility_qualified_name=UTILITIES,
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": BuildChanged},
    options={"build_ext": {"parallel": True}},
)
