"""Asking the viewer for conversations as its page does, without a browser."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx


class Page:
    def __init__(self, app):
        self._app = app

    def get(self, path, **query):
        async def get():
            transport = httpx.ASGITransport(self._app)
            async with httpx.AsyncClient(
                transport=transport, base_url="http://127.0.0.1"
            ) as client:
                return await client.get(path, params=query)

        with ThreadPoolExecutor(1) as pool:  # Playwright may be running a loop in this thread
            return pool.submit(asyncio.run, get()).result()

    def json(self, path, **query):
        reply = self.get(path, **query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def scopes(self, **query):
        return [row["scope"] for row in self.json("api/scopes", **query)["scopes"]]

    def conversation(self, scope, **query):
        return self.json("page/conversation", scope=scope, **query)["conversation"]

    def state(self, scope):
        return self.loaded(self.conversation(scope)["value"], scope=scope)

    def loaded(self, value, **query):
        """Return a value with each of its refs fetched."""
        if ref := _ref_in(value):
            inner = self.json(f"page/{ref['id']}/state", kind=ref["kind"], **query)["value"]
            return self.loaded(inner, **query)
        if isinstance(value, dict):
            return {key: self.loaded(item, **query) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = []
        for item in value:
            is_several = _ref_in(item).get("kind") in ("block", "slices")
            items += self.loaded(item, **query) if is_several else [self.loaded(item, **query)]
        return items


def _ref_in(value):
    return value.get("\0ref", {}) if isinstance(value, dict) else {}
