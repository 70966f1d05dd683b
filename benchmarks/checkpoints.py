"""LangGraph on one machine, beside the plain saver and DeltaChannel."""

import json
import shutil
import time
from pathlib import Path
from statistics import median
from typing import TypedDict

from langgraph.graph import START, StateGraph, add_messages

from artifact_stash import open_store
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import postgres
from tests.frameworks.graphs import THREAD, agent, converse, delta, opened, size_of, sqlite

from .harness import OURS, seconds, verdict

BASELINE = "DeltaChannel, no snapshot"
CONTESTANTS = {
    "plain": (False, add_messages),
    "DeltaChannel, snapshot each 100": (False, delta(100)),
    BASELINE: (False, delta(10**9)),
    OURS: (True, add_messages),
}


def compare():
    for size, targets in [(5000, {OURS: 1.5}), (100_000, {})]:
        print(f"\n{f'200 turns of {size // 1000} KB':<36}{'MB':>10}{'processor':>12}{'clock':>10}")
        for name, (offloads, channel) in CONTESTANTS.items():
            Path("run").mkdir()
            began, clock = time.process_time(), time.perf_counter()
            with sqlite("run/checkpoints.db") as saver:
                if offloads:
                    saver = OffloadingSaver(saver, open_store("run/store"))
                converse(agent(saver, size, channel), 200)
            spent, clock = time.process_time() - began, time.perf_counter() - clock
            if name == BASELINE:
                baseline = spent
            ratio = verdict(spent / baseline, targets, name) if offloads else ""
            figures = f"{size_of('run') / 1e6:>10.1f}{spent:>10.1f} s{clock:>8.1f} s"
            print(f"  {name:<34}{figures}  {ratio}", flush=True)
            shutil.rmtree("run")


def five_steps(saver, value):
    """Return the seconds of a turn of five steps, beside a channel that an earlier turn set."""
    graph = StateGraph(TypedDict("State", {"large": object, "count": int}))
    steps = [(f"step {n}", lambda state: {"count": state["count"] + 1}) for n in range(5)]
    graph = graph.add_sequence(steps).add_edge(START, "step 0").compile(saver)
    graph.invoke({"large": value, "count": 0}, THREAD)
    return median(seconds(graph.invoke, {"count": 0}, THREAD) for _ in range(5))


def unchanged_channel():
    rows = [{"id": n, "name": f"row {n}", "score": n / 7} for n in range(100_000)]
    print(f"\n{'Five steps beside an unchanged channel':<52}{'plain':>10}{'wrapped':>12}")
    with postgres.server() as url:
        for database, place in {"PostgreSQL": url, "SQLite": "steps.db"}.items():
            for name, value in {"100,000 dicts": rows, "their JSON": json.dumps(rows)}.items():
                with opened(place) as saver:
                    plain = five_steps(saver, value)
                    saver.delete_thread("t")
                    wrapper = OffloadingSaver(saver, open_store("store"))
                    ours = five_steps(wrapper, value)
                    wrapper.delete_thread("t")
                ratio = verdict(ours / plain, {OURS: 3}, OURS)
                print(f"  {f'{name}, {database}':<50}{plain:>8.3f} s{ours:>10.3f} s  {ratio}")
