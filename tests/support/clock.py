from types import SimpleNamespace


class Clock:
    """The clocks that deadlines read. They stand still until moved, however slow the machine is."""

    def __init__(self, monkeypatch):
        self._wall = self._monotonic = 0
        clocks = SimpleNamespace(time=lambda: self._wall, monotonic=lambda: self._monotonic)
        monkeypatch.setattr("artifact_stash.runtime.deadline.time", clocks)

    def advance(self, seconds, wall=True, monotonic=True):
        self._wall += seconds * wall
        self._monotonic += seconds * monotonic
