"""What a decoder remembers of its tokens."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from lissom import _native


class State:
    """A decoder's caches, on its device, from `Model.new_state`. Threads take turns with it."""

    def __init__(self, handle: _native.StateHandle) -> None:
        self._handle = handle
        self._lock = threading.Lock()

    @property
    def length(self) -> int:
        """The tokens in each row of the batch, padding included."""
        return _native.state_length(self._handle)

    @property
    def capacity(self) -> int:
        """The tokens that it has room for. A run that needs more doubles this."""
        return _native.state_capacity(self._handle)

    def reset(self) -> None:
        """Forgets everything, and keeps its memory."""
        with self._lock:
            _native.reset_state(self._handle)

    def truncate(self, length: int) -> None:
        """Keeps the first `length` tokens, and the cache of cross-attention."""
        with self._lock:
            _native.truncate_state(self._handle, length)

    def fork(self, rows: Iterable[int] | None = None) -> State:
        """A copy. With `rows`, its batch has those rows of this one's, which may repeat."""
        with self._lock:
            return State(_native.fork_state(self._handle, None if rows is None else list(rows)))

    def __copy__(self) -> State:
        """A fork, since the default copy would append to the same caches."""
        return self.fork()

    def __deepcopy__(self, memo: dict[int, object]) -> State:
        return self.fork()

    def __repr__(self) -> str:
        return f"<lissom.State of {self.length} tokens, with room for {self.capacity}>"
