"""A long thread on stateless workers: PostgreSQL on this machine, and MinIO 20 ms away."""

import asyncio
import os
import time
from collections import Counter
from statistics import mean, median
from typing import Annotated

import psycopg
from deepagents import create_deep_agent
from langchain.agents import AgentState
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from artifact_stash import Store
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import postgres, workload
from tests.frameworks.graphs import delta
from tests.support.backends import Spy, backend_at, objects

from .harness import OURS, service, verdict
from .relay import delayed

TIMED = 10
TARGETS = {100: {"cold": 6, "warm": 2.5}, 400: {"cold": 7, "warm": 2.5}}
BASELINE = "DeltaChannel"


def with_channel(channel):
    class State(AgentState):
        messages: Annotated[list, channel]

    return lambda saver: workload.agent(saver, state_schema=State)


def deep(saver):
    # With a window that this thread never fills, so that it is not summarised.
    model = workload.Scripted(profile={"max_input_tokens": 10**9})
    return create_deep_agent(model, [workload.look_up], checkpointer=saver)


CONTESTANTS = {
    BASELINE: (with_channel(delta(50)), False),
    OURS: (workload.agent, True),
    "the plain saver": (workload.agent, False),
    "deepagents": (deep, False),
    f"deepagents and {OURS}": (deep, True),
    "TranscriptChannel, in memory": (with_channel(TranscriptChannel), False),
    f"that and {OURS}": (with_channel(TranscriptChannel), True),
}


class Contestant:
    def __init__(self, name, saver, backends):
        self.name, self.saver, self.backends = name, saver, backends
        self.build, self.offloads = CONTESTANTS[name]
        self.config, self.turn = {"configurable": {"thread_id": name}}, 0

    def new_worker(self, backend):
        """With an empty cache and no heartbeat. The backend's connections stay open."""
        store = Store(backend, compression="zstd")
        self.graph = self.build(OffloadingSaver(self.saver, store) if self.offloads else self.saver)

    async def take_turn(self):
        question, self.turn = workload.question(self.turn), self.turn + 1
        began = time.perf_counter()
        await self.graph.ainvoke(question, self.config)
        return time.perf_counter() - began

    async def run_to(self, turn):
        self.new_worker(self.backends["near"])
        while self.turn < turn:
            await self.take_turn()


async def measure(contestants, spy, at):
    """Cold turns up to the turn `at`, and then warm ones. The contestants take turns."""
    for contestant in contestants:
        await contestant.run_to(at - TIMED)
    for kind in ("cold", "warm"):
        times, calls = {c.name: [] for c in contestants}, {c.name: Counter() for c in contestants}
        for _ in range(TIMED):
            for contestant in contestants:
                if kind == "cold":
                    contestant.new_worker(spy)
                spy.calls.clear()
                times[contestant.name].append(await contestant.take_turn())
                calls[contestant.name].update(operation for operation, _ in spy.calls)
        print(f"\nA {kind} turn at turn {at} (median and mean of {TIMED}; requests a turn)")
        for name, taken in times.items():
            counts = ", ".join(f"{n / TIMED:.1f} {op}s" for op, n in sorted(calls[name].items()))
            ratio = median(taken) / median(times[BASELINE])
            ratio = (
                verdict(ratio, {OURS: TARGETS[at][kind]}, name) if name == OURS else f"{ratio:.2f}x"
            )
            figures = f"{median(taken) * 1000:>7.0f} ms{mean(taken) * 1000:>7.0f} ms"
            print(f"  {name:<32}{figures}  {ratio}  {counts}", flush=True)


def stored_mb(database, backend, contestant):
    tables = {"checkpoints": "checkpoint", "checkpoint_blobs": "blob", "checkpoint_writes": "blob"}
    with psycopg.connect(database) as connection:
        query = "select coalesce(sum(pg_column_size({})), 0) from {} where thread_id = %s"
        rows = [
            connection.execute(query.format(column, table), [contestant.name]).fetchone()
            for table, column in tables.items()
        ]
    first = next(Store(backend).scope(contestant.name).list(), None)
    found = objects(backend, f"scopes/{first.artifact_id.split('_')[1]}/") if first else []
    return sum(size for (size,) in rows) / 1e6, sum(info.size for info in found) / 1e6


async def race(database, backends, names):
    async with AsyncPostgresSaver.from_conn_string(database) as saver:
        await saver.setup()
        contestants = [
            Contestant(name, saver if n < 5 else InMemorySaver(), backends)
            for n, name in enumerate(CONTESTANTS)  # no other saver has transcripts
            if name in names
        ]
        for at in TARGETS:
            await measure(contestants, backends["far"], at)
    print("\nMB in the database, as PostgreSQL compresses it, and in the bucket")
    for contestant in contestants:
        rows, bucket = stored_mb(database, backends["near"], contestant)
        print(f"  {contestant.name:<32}{rows:>9.1f}{bucket:>9.1f}")


def compare():
    """CONTESTANTS=2 runs only the first two, in a minute."""
    names = [*CONTESTANTS][: int(os.environ.get("CONTESTANTS", len(CONTESTANTS)))]
    with service("minio") as minio, delayed(minio) as (url, _, _), postgres.server() as database:
        backends = {"near": backend_at(minio.url), "far": Spy(backend_at(url))}
        asyncio.run(race(database, backends, names))
