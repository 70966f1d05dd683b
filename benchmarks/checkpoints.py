"""200 turns of LangGraph on SQLite, beside the plain saver and DeltaChannel."""

import shutil
import time
from pathlib import Path

from langgraph.graph import add_messages

from artifact_stash import open_store
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks.graphs import agent, converse, delta, size_of, sqlite

from .harness import OURS, verdict

BASELINE = "DeltaChannel, no snapshot"
CONTESTANTS = {
    "plain": (None, add_messages),
    "DeltaChannel, snapshot each 100": (None, delta(100)),
    BASELINE: (None, delta(10**9)),
    OURS: ({}, add_messages),
    f"{OURS}, zstd": ({"compression": "zstd"}, add_messages),
}


def compare():
    for size, targets in [(5000, {OURS: 1.5}), (100_000, {})]:
        print(f"\n{f'200 turns of {size // 1000} KB':<36}{'MB':>10}{'processor':>12}{'clock':>10}")
        for name, (options, channel) in CONTESTANTS.items():
            Path("run").mkdir()
            began, clock = time.process_time(), time.perf_counter()
            with sqlite("run/checkpoints.db") as saver:
                if options is not None:
                    saver = OffloadingSaver(saver, open_store("run/store", **options))
                converse(agent(saver, size, channel), 200)
            spent, clock = time.process_time() - began, time.perf_counter() - clock
            if name == BASELINE:
                baseline = spent
            ratio = "" if options is None else verdict(spent / baseline, targets, name)
            figures = f"{size_of('run') / 1e6:>10.1f}{spent:>10.1f} s{clock:>8.1f} s"
            print(f"  {name:<34}{figures}  {ratio}", flush=True)
            shutil.rmtree("run")
