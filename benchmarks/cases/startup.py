"""Start-up time, before any analysis."""

from benchmarks.harness import Trial, register_case, run_command, run_python


@register_case("Backend, show_progress", on="cpu")
def benchmark_imports(backend):
    """`import gpurec`, and choose a backend."""
    code = "import gpurec, numpy; gpurec.Backend(); gpurec.show_progress; print(numpy.__version__)"
    return Trial(
        call=lambda: run_python(code),
        baseline=lambda: run_python("import numpy; print(numpy.__version__)"),
        against="`import numpy`",
        check=str.__eq__,
    )


@register_case("gpurec info")
def benchmark_info(backend):
    """`gpurec info`."""
    script = "import numpy, scipy, numba, xarray, matplotlib; print('numpy', numpy.__version__)"
    return Trial(
        call=lambda: run_command("info"),
        baseline=lambda: run_python(script),
        against="a script that imports the libraries for their versions",
        check=lambda actual, expected: expected.strip() in actual,
    )
