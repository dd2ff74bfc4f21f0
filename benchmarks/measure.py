"""Timing and reporting, shared by the benchmarks."""

import subprocess
import sys
import time

from benchmarks.workload import VALUES


def timed(work, repeats=1):
    """The shortest of some runs in seconds, and the last one's result."""
    seconds, result = [], None
    for _ in range(repeats):
        result = None
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def process(*command, **options):
    """Run a command, which is heard only if it fails."""
    done = subprocess.run(list(map(str, command)), capture_output=True, check=False, **options)
    if done.returncode:
        raise SystemExit(f"{done.args} failed:\n{done.stderr.decode()}")


def peak_memory(*command):
    """Run a command, and return its peak in bytes. A child's starts from its parent's."""
    launcher = (
        "import resource, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-c", launcher, *map(str, command)]))


def require_equal(peer, theirs, ours):
    """No time is reported for other values."""
    ours = ours.select("application_id", *VALUES)
    if not theirs.select(ours.columns).cast(ours.schema).equals(ours):
        raise SystemExit(f"the values of {peer} differ from ours")


def report(name, seconds, ours, count, unit="rows"):
    print(
        f"{name:34} {seconds:8.2f} s {count / seconds:12,.0f} {unit}/s   {seconds / ours:6.2f}x",
        flush=True,
    )
