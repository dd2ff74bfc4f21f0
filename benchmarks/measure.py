"""Timing and reporting, shared by the benchmarks."""

import os
import subprocess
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
    """Run a command to its end, and return its peak memory in bytes."""
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_maxrss * 1024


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
