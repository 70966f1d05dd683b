"""A hundred medium results in LangChain, with each remedy for a growing context."""

import os
import re
from itertools import pairwise

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from artifact_stash import open_store
from artifact_stash.integrations.langchain import ArtifactMiddleware
from tests.frameworks.test_langchain import THREAD, Scripted, part
from tests.support.long_runs import BUDGET, fact

from .harness import OURS


class Counting(Scripted):
    """It keeps the text of each request. Asked for a summary, it gives one without the facts."""

    sent: list = []  # noqa: RUF012

    def _generate(self, messages, *arguments, **options):
        self.sent.append("".join(f"{m.text}{getattr(m, 'tool_calls', '')}" for m in messages))
        if re.search(r"(?i)messages to summarize", messages[-1].text):
            return ChatResult(generations=[ChatGeneration(message=AIMessage("I read parts."))])
        reply = super()._generate(messages)
        for call in reply.generations[0].message.tool_calls:
            call["id"] = f"call-{len(self.sent)}"
        return reply


def editing(**options):
    middleware = [ContextEditingMiddleware(edits=[ClearToolUsesEdit(**options)])]
    return lambda model: create_agent(model, [part], middleware=middleware)


def deep(window):
    def build(model):
        model.profile = {"max_input_tokens": window}
        return create_deep_agent(model, [part])

    return build


def ours(model):
    middleware = [ArtifactMiddleware(open_store("store"), max_context_chars=BUDGET)]
    return create_agent(model, [part], middleware=middleware)


def with_grep(text):
    return "grep", {"pattern": text, "output_mode": "content"}


CONTESTANTS = {
    "no remedy": (lambda model: create_agent(model, [part]), None),
    "context editing, as it comes": (editing(), None),
    "context editing at our budget": (editing(trigger=BUDGET // 4), None),
    "deepagents, a window of 200,000": (deep(200_000), with_grep),
    "deepagents, a window of 25,000": (deep(25_000), with_grep),
    OURS: (ours, lambda text: ("search_artifact", {"artifact_id": "*", "text": text})),
}


def compare():
    os.environ["LANGSMITH_TRACING"] = "false"
    print(f"\n{'100 results of 3 to 7 KB':<34}{'largest':>9}{'sent':>12}{'cost':>11}  facts")
    for name, (build, search) in CONTESTANTS.items():
        model = Counting(calls=[("part", {"number": n}) for n in range(100)])
        graph, config = build(model), {**THREAD, "recursion_limit": 9999}
        state = graph.invoke({"messages": "Go."}, config)
        sent = [*model.sent]
        cached = sum(len(os.path.commonprefix(pair)) for pair in pairwise(sent))  # noqa: RUF071
        total, seen = sum(map(len, sent)), sum(fact(n) in sent[-1] for n in range(100))
        found = 0
        for number in (n for n in range(100) if search and fact(n) not in sent[-1]):
            model.calls = [search(fact(number)[:8])]
            again = {**state, "messages": [*state["messages"], ("user", "Look it up.")]}
            graph.invoke(again, config)
            found += fact(number) in model.sent[-1]
        figures = f"{max(map(len, sent)):>9,}{total:>12,}{total - 0.9 * cached:>11,.0f}"
        print(f"  {name:<32}{figures}  {seen} in view, {found} by one search", flush=True)
