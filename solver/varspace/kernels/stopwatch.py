"""The time that this process has spent compiling, which no time limit counts."""

import threading
from time import monotonic


class Stopwatch:
    """Runs while at least one `start` awaits its `stop`."""

    def __init__(self) -> None:
        self._lock, self._depth, self._since, self._total = threading.Lock(), 0, 0.0, 0.0

    def start(self) -> None:
        with self._lock:
            self._since = self._since if self._depth else monotonic()
            self._depth += 1

    def stop(self) -> None:
        with self._lock:
            self._depth -= 1
            self._total += 0.0 if self._depth else monotonic() - self._since

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._total + (monotonic() - self._since if self._depth else 0.0)


COMPILING = Stopwatch()
