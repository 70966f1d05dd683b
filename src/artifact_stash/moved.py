"""A pickle names the module that held its class or function. These have moved since a release."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_NOW_IN = {
    "agents.readback": "agents.marker_tools",
    "agents.tools": "agents.marker_tools",
    "backend": "driver.backend",
    "concurrency": "runtime.concurrency",
    "offload.helpers": "offload.functions",
    "retries": "driver.retries",
    "source": "driver.source",
    "store.scope": "store.store",
    "url": "driver.url",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that look at every module must not set off imports
            raise AttributeError(name)
        now = _NOW_IN[self.__name__.partition(".")[2]]
        return getattr(import_module(f"{__package__}.{now}"), name)


def keep_old_names() -> None:
    for old in _NOW_IN:
        sys.modules[f"{__package__}.{old}"] = _Moved(f"{__package__}.{old}")
