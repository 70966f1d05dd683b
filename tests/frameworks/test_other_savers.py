"""Savers that are not LangGraph's own. None of them reaches a server here."""

from types import SimpleNamespace

import pytest
from langgraph.checkpoint.mongodb import MongoDBSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.redis import AsyncRedisSaver, RedisSaver, ShallowRedisSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph_checkpoint_aws import AgentCoreMemorySaver, DynamoDBSaver

from artifact_stash import UnsupportedError
from artifact_stash.integrations.langgraph import OffloadingSaver
from tests.frameworks import common
from tests.frameworks.graphs import agent, converse
from tests.support.backends import ids


@pytest.mark.parametrize(
    "kind",
    [
        *(SqliteSaver, AsyncSqliteSaver, PostgresSaver, AsyncPostgresSaver, MongoDBSaver),
        *(RedisSaver, AsyncRedisSaver, ShallowRedisSaver, AgentCoreMemorySaver, DynamoDBSaver),
    ],
)
def test_the_wrapper_has_the_savers_signatures(spy, kind):
    unconnected = object.__new__(kind)
    common.check_signatures(OffloadingSaver(unconnected, spy.store()), unconnected)


@pytest.mark.parametrize("kind", [RedisSaver, DynamoDBSaver])
def test_a_saver_that_lists_in_part_is_not_trimmed(spy, kind):
    with pytest.raises(UnsupportedError, match="only part of a thread"):
        OffloadingSaver(object.__new__(kind), spy.store()).trim(["t"])


def test_agentcore_keeps_its_history(spy, monkeypatch, caplog):
    def create_event(**event):
        events.insert(0, {**event, "eventId": str(len(events))})
        return {"event": events[0]}

    events = []
    service = SimpleNamespace(
        create_event=create_event,
        list_events=lambda **_: {"events": events},
        delete_event=lambda **_: None,
    )
    monkeypatch.setattr("boto3.client", lambda *_, **__: service)
    options = {"region_name": "us-east-1", "endpoint_url": "http://127.0.0.1:1"}
    saver = OffloadingSaver(AgentCoreMemorySaver("memory", **options), spy.store())
    config = {"configurable": {"thread_id": "t", "actor_id": "a"}}
    assert len(converse(agent(saver, 20_000), 3, config)["messages"]) == 12
    with pytest.raises(UnsupportedError, match="only part of a thread"):
        saver.trim(["t"])
    saver.delete_thread("t", "a")
    assert ids(spy.store()) and "another actor" in caplog.text
