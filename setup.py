"""Cythonize the kernels once, then compile them per instruction set and precision.

HYPERKERNELS_BUILD=avx2_float32,... limits the build to those modules while you edit a kernel.
"""

import copy
import importlib.util
import os
import platform
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

KERNELS = Path("src/hyperkernels/_kernels")
PRECISIONS = {"float32": "float", "float64": "double"}

# One list gives both a module's flags and the test of the CPU, so it names implied features too.
AVX2 = ["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma"]
AVX512 = [*AVX2, "bmi", "bmi2", "avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl"]
TARGETS = {"baseline": []}
CPU_TESTS = []
if platform.machine().lower() in ("x86_64", "amd64"):
    for target, features, bits in (("avx2", AVX2, 256), ("avx512", AVX512, 512)):
        # The preferred width also sets that of struct copies; narrower ones stall the next load.
        TARGETS[target] = [*(f"-m{name}" for name in features), f"-mprefer-vector-width={bits}"]
        # This builtin also asks whether the operating system saves the wide registers.
        test = "&&".join(f'__builtin_cpu_supports("{name}")' for name in features)
        CPU_TESTS.append(f"-DHK_RUNS_{target.upper()}=({test})")

OPENMP = ["-fopenmp"]
FLAGS = [
    *OPENMP,
    "-std=c++17",
    "-O3",
    "-g0",
    "-ffp-contract=off",  # one formula rounds alike wherever it is inlined
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-wrapv",
    "-fvisibility=hidden",
    "-Wno-maybe-uninitialized",
    "-Wno-unknown-warning-option",
    # Kernels specialise by passing constants to `cdef inline` functions.
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    "-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",
]
DIRECTIVES = {
    "language_level": 3,
    "binding": False,
    "auto_pickle": False,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
}


def translate(name):
    path = Path("src/hyperkernels", *name.split(".")).with_suffix(".pyx")
    source = Extension(f"hyperkernels.{name}", [str(path)], language="c++")
    (translated,) = cythonize(source, build_dir="build/cython", compiler_directives=DIRECTIVES)
    return translated.sources


def module(name, sources, flags):
    xsimd = Path(importlib.util.find_spec("pythran").origin).parent
    return Extension(
        f"hyperkernels.{name}",
        sources,
        depends=[str(KERNELS / "lanes.hpp")],
        include_dirs=[str(KERNELS), str(xsimd), numpy.get_include()],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=OPENMP,
        libraries=["dl"],
        language="c++",
    )


def modules():
    core = translate("_kernels.core")
    chosen = os.environ.get("HYPERKERNELS_BUILD")
    yield module("_kernels.runtime", translate("_kernels.runtime"), CPU_TESTS)
    yield module("algebras.calls", translate("algebras.calls"), [])
    for target, flags in TARGETS.items():
        for precision, c_type in PRECISIONS.items():
            name = f"{target}_{precision}"
            if not chosen or name in chosen.split(","):
                defines = [f"-DHK_REAL={c_type}", f"-DPyInit_core=PyInit_{name}"]
                yield module(f"_kernels.{name}", core, [*flags, *defines])


class BuildKernels(build_ext):
    def build_extensions(self):
        self.require_openmp()
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def build_extension(self, ext):
        # The modules share one source file, so each needs its own folder for the object file.
        alone = copy.copy(self)
        alone.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(alone, ext)

    def require_openmp(self):
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.cpp")
            probe.write_text("#include <omp.h>\nint probe() { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=OPENMP)
                self.compiler.link_shared_object(
                    objects, "probe.so", folder, extra_postargs=OPENMP, target_lang="c++"
                )
            except (CompileError, LinkError) as error:
                raise PlatformError(
                    "hyperkernels needs a C++ compiler with OpenMP. Install g++, or Clang with "
                    "libomp (Debian: apt install g++, or clang and libomp-dev; macOS: brew install "
                    "gcc), and name it in CC and CXX."
                ) from error


setup(ext_modules=list(modules()), cmdclass={"build_ext": BuildKernels})
