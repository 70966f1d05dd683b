import os
import shutil
import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from playwright.sync_api import sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from artifact_stash.viewer import create_app


@pytest.fixture
def serve():
    """Runs an ASGI app on loopback, and returns its address."""
    with ExitStack() as running:

        def start(app):
            listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            running.callback(thread.join)
            running.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH.")
    with sync_playwright() as playwright:
        # No name resolves, so the browser can reach nothing but our server.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, serve, spy):
    """Opens the page, mounted under a path, at a ref if one is given."""
    root = serve(Starlette(routes=[Mount("/stash", create_app(spy.store()))])) + "/stash/"
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(root) or problems.append(request))

    def visit(ref=None, path=""):
        page.goto(root + path + (f"#{ref.artifact_id}" if ref else ""))
        return page

    yield visit
    context.close()
    assert not problems
