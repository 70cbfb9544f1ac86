"""Time gpurec against its peers and baselines; write benchmarks.json and benchmarks.png."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from gpurec.backend.cuda import runtime

from . import harness, machine, report, worker

ROOT = Path(__file__).resolve().parents[1]


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="run only cases whose name starts with one, such as fields.")
    add("--headline", action="store_true", help="run only the headline cases")
    add("--timeout", type=float, help="seconds after which a case is stopped")
    add("--list", action="store_true", help="name the cases, and run none")
    add("--backend", choices=("cpu", "cuda"), help="by default each one present")
    add("--out", type=Path, default=Path("out/benchmarks"), help="the directory for the results")
    add("--merge", action="store_true", help="keep the other cases of the earlier results in --out")
    add("--publish", action="store_true", help="write to docs/, and rewrite its pages of results")
    return parser.parse_args()


def run_worker(name, backend, timeout_seconds):
    """Return the figures that a worker process measures, with a `problem` if any are missing."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "GPUREC_BACKEND": backend}
    if data := os.environ.get("GPUREC_DATA"):
        environment["GPUREC_DATA"] = os.path.abspath(data)
    command = [sys.executable, "-m", worker.__name__, name, backend]
    with tempfile.TemporaryDirectory() as directory:
        options = {"cwd": directory, "env": environment, "stdout": subprocess.DEVNULL}
        # After a timeout, the figures that the worker has results_path so far still count.
        with contextlib.suppress(subprocess.TimeoutExpired):
            if subprocess.run(command, timeout=timeout_seconds, **options).returncode:
                return {"problem": "FAILED"}
        result = Path(directory, worker.RESULT_FILE)
        return json.loads(result.read_text()) if result.exists() else {"problem": "FAILED"}


def run_cases(cases, backend, run, timeout_seconds):
    """Add the cases' rows to `run`, yielding after each."""
    for case in cases:
        if backend in case.backends:
            row = {"title": case.title, "target": case.targets[backend], "memory": case.memory}
            if missing := case.find_missing_requirement():
                row["problem"] = f"skipped: needs {missing}"
            else:
                row |= run_worker(case.name, backend, timeout_seconds)
            if row.get("work") and not run["limits"]:
                run["limits"] = run_worker("limits", backend, timeout_seconds)
                run["limits"].pop("problem", None)
            run["cases"][case.name] = row
            print(report.format_line(case.name, row, run["limits"]), flush=True)
            yield row


def start_run(results, backend):
    """Return the record of a backend's results. An earlier one must have the same hardware."""
    described = machine.describe_machine(backend)
    run = results.setdefault(backend, described | {"limits": {}, "cases": {}})
    if run["hardware"] != described["hardware"]:
        sys.exit(f"cannot merge: the earlier {backend} results come from {run['hardware']}")
    print(f"{backend}: {run['hardware']}; {described['software']}")
    return run


def main():
    options = parse_arguments()
    families = {prefix.split(".")[0] for prefix in options.filters} or {""}
    known = [harness.discover_cases(family) for family in families][-1]
    cases = [known[name] for name in known if name.startswith(tuple(options.filters) or "")]
    cases = [case for case in cases if case.headline or not options.headline]
    if options.list or not cases:
        print("\n".join(f"{case.name:<46} {case.title}" for case in cases))
        sys.exit(None if cases else "no case has such a name; see --list")
    backends = (
        [options.backend]
        if options.backend
        else ["cpu", "cuda"][: 1 + (not runtime.probe_device())]
    )
    directory = ROOT / "docs" if options.publish else options.out
    directory.mkdir(parents=True, exist_ok=True)
    results_path = directory / "benchmarks.json"
    results = (
        json.loads(results_path.read_text()) if options.merge and results_path.exists() else {}
    )
    rows = []
    for backend in backends:
        for row in run_cases(cases, backend, start_run(results, backend), options.timeout):
            rows.append(row)
            results_path.write_text(
                json.dumps(results, indent=1) + "\n"
            )  # an interrupted run is kept
    if options.publish:
        all_cases = harness.discover_cases()
        for run in results.values():
            run["cases"] = {name: run["cases"][name] for name in all_cases if name in run["cases"]}
        report.publish_results(directory, results)
    report.draw_chart(results, directory / "benchmarks.png")
    failed = sum(row.get("problem") == "FAILED" for row in rows)
    missed = sum("ratio" in row and bool(report.find_missed_targets(row)) for row in rows)
    print(f"{len(rows)} cases, {failed} failed, {missed} short of a target; results in {directory}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
