"""Timing contestants in turn, and running what they need."""

import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median, quantiles
from unittest import mock

from artifact_stash.testing import emulate

OURS = "artifact-stash"
TEXT = "text/plain; charset=utf-8"
CLI = [sys.executable, "-m", "artifact_stash"]


def value(number):
    """32 KiB of text, different for each number."""
    return random.Random(number).randbytes(16 * 1024).hex()


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compare(title, contestants, rounds, targets=None, requests=None, settle=lambda: None):
    """Call each with the round's number, in an order that rotates. Round 0 only warms up."""
    names = list(contestants)
    times, counts = {name: [] for name in names}, {}
    for number in range(rounds + 1):
        shift = number % len(names)
        for name in names[shift:] + names[:shift]:
            settle()
            before = requests and requests()
            times[name].append(seconds(contestants[name], number))
            counts[name] = requests and requests() - before
    medians = {name: median(times[name][1:]) for name in names}
    print(f"\n{title} (median of {rounds})")
    for name in names:
        count = f"{counts[name]:>5} requests" if requests else ""
        ratio = (
            "" if name.startswith(OURS) else verdict(medians[OURS] / medians[name], targets, name)
        )
        if ratio and rounds > 2:
            each = [ours / theirs for ours, theirs in zip(times[OURS], times[name], strict=True)]
            low, _, high = quantiles(each[1:], method="inclusive")
            ratio += f"; the middle half of the rounds, {low:.2f} to {high:.2f}"
        print(f"  {name:<34}{medians[name] * 1000:>11.3f} ms{count}  {ratio}", flush=True)


def verdict(ratio, targets, name):
    target = (targets or {}).get(name)
    outcome = f" (target {target}x: {'met' if ratio <= target else 'MISSED'})" if target else ""
    return f"ours is {ratio:.3f}x{outcome}"


def run_measured(*command):
    """A new process's seconds, and its peak memory in MiB."""
    # By way of a small process, because a child's peak starts at its parent's size.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    elapsed, peak = subprocess.check_output([sys.executable, "-c", measure, *command]).split()
    return float(elapsed), int(peak) / (2**20 if sys.platform == "darwin" else 1024)


@contextmanager
def service(name):
    with emulate(name) as emulator, mock.patch.dict(os.environ):
        for variable, setting in emulator.environment.items():
            os.environ.pop(variable, None)
            os.environ.update({} if setting is None else {variable: setting})
        yield emulator
