"""The kit from which an integration is made, and a module or package for each framework.

The kit needs no framework. The modules use only public names, as a stranger's would.
"""

from ..agents import claude, history, messages
from ..agents.arguments import PreparedCall
from ..agents.parameters import Resolve
from ..agents.returned import readable
from ..agents.toolkits import ReadFrom, Toolkits
from ..agents.workflows import in_workflow, refuse_in_workflow
from ..offload import envelope
from ..offload.attempt import atry_offloading, observe, try_offloading
from ..offload.codec import Codec
from ..offload.draft import Draft
from ..offload.state import StateSaver, aload_state, asave_state, load_state, save_state
from ..runtime.observer import Observer
from ..store import owners
from ..store.conversations import Conversations

__all__ = [
    "Codec",
    "Conversations",
    "Draft",
    "Observer",
    "PreparedCall",
    "ReadFrom",
    "Resolve",
    "StateSaver",
    "Toolkits",
    "aload_state",
    "asave_state",
    "atry_offloading",
    "claude",
    "envelope",
    "history",
    "in_workflow",
    "load_state",
    "messages",
    "observe",
    "owners",
    "readable",
    "refuse_in_workflow",
    "save_state",
    "try_offloading",
]
