"""Compile every kernel instance that the tests have launched, for every supported GPU.

Run the tests first. This prints the worst case over the architectures, and fails if an instance
spills registers or cannot be launched, or if the tests never ran one of the kernels.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from gpurec.backend import resources
from gpurec.backend.cuda import runtime

from . import build, nvrtc

ROW = "{:<58} {:>7} {:>9} {:>7} {:>6} {:>10}"


def report_instance(name, threads, dynamic_shared, usages):
    """Print an instance's row, and yield its faults."""
    occupancies = {
        arch: usage.compute_occupancy(arch, threads, dynamic_shared)
        for arch, usage in usages.items()
    }
    worst = nvrtc.Usage(*map(max, zip(*usages.values(), strict=True)))
    occupancy = f"{min(occupancies.values()):.0%}-{max(occupancies.values()):.0%}"
    shared = worst.shared + dynamic_shared
    print(ROW.format(name, threads, worst.registers, shared, worst.stack, occupancy))
    for arch, usage in usages.items():
        if usage.spilled:
            yield f"{name} spills {usage.spilled} bytes on sm_{arch}"
        if not occupancies[arch]:
            yield f"a block of {name} does not fit a multiprocessor of sm_{arch}"


def check_file(file, architectures, pool):
    """Print the rows of a file's instances, and yield their faults."""
    source = runtime.read_kernel_source(file)
    launched = build.read_launch_records(source)
    for kernel in sorted(
        nvrtc.find_kernel_names(source) - {name.split("<")[0] for name in launched}
    ):
        yield f"no test has launched {kernel} since {file} last changed"
    if launched:
        jobs = {a: pool.submit(nvrtc.compile_instances, source, launched, a) for a in architectures}
        for name, shape in launched.items():
            yield from report_instance(
                name, *shape, {arch: job.result()[name] for arch, job in jobs.items()}
            )


def main():
    parser = argparse.ArgumentParser("python -m tests.emulator", description=__doc__)
    parser.add_argument("files", nargs="*", help="names in kernels/; by default all")
    parser.add_argument("--arch", type=int, action="append", choices=nvrtc.ARCHITECTURES)
    options = parser.parse_args()
    files = options.files or sorted(
        path.name for path in runtime.get_kernel_directory().glob("*.cu")
    )
    architectures = options.arch or list(nvrtc.ARCHITECTURES)
    print(ROW.format("instance", "threads", "registers", "shared", "stack", "occupancy"))
    with ProcessPoolExecutor(min(len(architectures), resources.count_usable_cores())) as pool:
        faults = [fault for file in files for fault in check_file(file, architectures, pool)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
