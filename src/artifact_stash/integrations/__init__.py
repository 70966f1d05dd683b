"""The kit from which an integration is made, and one thin module for each framework.

The kit needs no framework. The modules use only public names, as a stranger's would.
"""

from ..kit.attempt import atry_offloading, observe, try_offloading
from ..kit.codec import Codec
from ..kit.conversations import Conversations
from ..kit.state import StateSaver, aload_state, asave_state, load_state, save_state
from ..kit.toolkits import Toolkits
from ..runtime.monitor import Observer

__all__ = [
    "Codec",
    "Conversations",
    "Observer",
    "StateSaver",
    "Toolkits",
    "aload_state",
    "asave_state",
    "atry_offloading",
    "load_state",
    "observe",
    "save_state",
    "try_offloading",
]
