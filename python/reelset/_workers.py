"""Keeping a loader in touch with its copies in the workers of a torch `DataLoader`.

A worker gets its copy when it starts, and a persistent worker keeps it for every epoch. So the
parent also posts its epoch, and any state that it has loaded, on a board in shared memory, which a
worker reads before each later pass. The workers note there that they hold the progress.

The board has no name in any file system, so it goes with the last process that maps it. It reaches
a process only as that starts, and only a `DataLoader`'s worker heeds it. Any other copy of a loader
is independent.
"""

import ctypes
import mmap
import os
import sys
import weakref
from multiprocessing import context, heap, reduction
from typing import Any, NamedTuple

from ._errors import InvalidError
from ._reelset import NativeBatches, NativeLoader

# Only the pages that are written take memory, and a state usually fits the first.
_MAX_STATE_BYTES = 1 << 20


class _Post(NamedTuple):
    """What a parent tells its workers about their next pass."""

    number: int = 0
    epoch: int = 0
    state: bytes = b""
    """A loaded state that no pass has begun to resume."""
    state_number: int = 0
    """The post in which that state first appeared."""


class _Board(ctypes.Structure):
    _fields_ = (
        # Workers write these: whether one has handed out a batch since the last post, the state
        # that they have resumed, and the seed that the workers of that pass share.
        ("has_progress", ctypes.c_bool),
        ("resumed_state", ctypes.c_uint64),
        ("resumed_seed", ctypes.c_uint64),
        # The parent writes its last post.
        ("number", ctypes.c_uint64),
        ("epoch", ctypes.c_uint64),
        ("state_number", ctypes.c_uint64),
        ("state", ctypes.c_char * _MAX_STATE_BYTES),
    )

    def read(self) -> _Post:
        return _Post(self.number, self.epoch, self.state, self.state_number)

    def write(self, post: _Post) -> None:
        self.epoch, self.state, self.state_number = post.epoch, post.state, post.state_number
        self.number = post.number


def current_worker() -> Any:
    """torch's description of this process, if it is a worker of a `DataLoader`."""
    # If torch was never imported, this cannot be one of its workers.
    torch_data = sys.modules.get("torch.utils.data")
    return torch_data.get_worker_info() if torch_data else None


class WorkerLink:
    """Moves one copy of a loader, which is the parent of its workers and may be a worker itself."""

    def __init__(self, native: NativeLoader) -> None:
        self._native = native
        self._begin(None, _Post())
        _links.add(self)

    def _begin(self, parent: _Board | None, post: _Post) -> None:
        """Starts anew in this process, without taking the loader's lock: a fork may hold it."""
        self._parent = parent
        self._posted = self._followed = post
        # Whether this process, or the copy as it arrived, has decided on the next pass.
        self._is_decided = True
        self._has_own_state = False
        # Forked workers inherit this board. Spawned ones need a file, which then holds a second.
        self._boards = [_Board.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Board)))]
        self._boards[0].write(post)
        self._file: heap.Arena | None = None

    def set_epoch(self, epoch: int) -> None:
        self._forget_resumed_state()
        self._native.set_epoch(epoch)
        if self._native.is_resuming():
            self._post(self._posted.state, self._posted.state_number)
        else:
            self._post()
        self._is_decided = True
        if self._parent is not None:
            self._followed = self._followed._replace(number=self._parent.number)

    def load_state(self, state: str) -> None:
        encoded = state.encode()
        if len(encoded) >= _MAX_STATE_BYTES:
            raise InvalidError(f"this is not a loader's state: it has {len(encoded)} bytes")
        self._native.load_state(state)
        self._post(encoded, self._posted.number + 1)
        self._is_decided = self._has_own_state = True
        # A worker's own state serves one pass, and then its parent's epoch counts again.
        self._followed = self._followed._replace(number=0)

    def batches(self) -> NativeBatches:
        """Starts a pass, over this worker's share of the batches or over all."""
        worker = current_worker()
        if worker is not None and self._parent is not None:
            self._follow(self._parent, seed=worker.seed - worker.id)
        self._forget_resumed_state()
        self._post()
        if worker is None:
            return self._native.batches(0, 1)
        return self._native.batches(worker.id, worker.num_workers)

    def workers_hold_progress(self) -> bool:
        return any(board.has_progress for board in self._boards)

    def note_batch(self) -> None:
        """Tells a worker's parent of the progress, unless it has moved on to another epoch."""
        parent = self._parent
        if parent is not None and parent.epoch == self._followed.epoch and current_worker():
            parent.has_progress = True

    def _post(self, state: bytes = b"", state_number: int = 0) -> None:
        self._posted = _Post(self._posted.number + 1, self._native.epoch(), state, state_number)
        for board in self._boards:
            board.write(self._posted)
            board.has_progress = False

    def _follow(self, parent: _Board, seed: int) -> None:
        # A first pass does not read the board. The parent goes on while its workers start, so they
        # might not all read the same.
        if not self._is_decided and parent.number != self._followed.number:
            post = parent.read()
            if post.state and post.state_number != self._followed.state_number:
                self._native.load_state(post.state.decode())
            else:
                self._native.set_epoch(post.epoch)
            self._followed = post
        # The parent's state serves one pass, though it stays in the copies that later workers get.
        if self._native.is_resuming() and not self._has_own_state:
            if parent.resumed_state != self._followed.state_number:
                parent.resumed_seed = seed
                parent.resumed_state = self._followed.state_number
            elif parent.resumed_seed != seed:
                self._forget_state()
        self._is_decided = self._has_own_state = False

    def _forget_resumed_state(self) -> None:
        number = self._posted.state_number
        if number and any(board.resumed_state == number for board in self._boards):
            self._forget_state()

    def _forget_state(self) -> None:
        """Makes the next pass a whole one. Only a change of the epoch drops a loaded state."""
        epoch = self._native.epoch()
        self._native.set_epoch(epoch ^ 1)
        self._native.set_epoch(epoch)

    def __reduce__(self) -> tuple[Any, ...]:
        """In a pickle or a deep copy, a link is an empty tuple."""
        return tuple, ()

    def _reduce_for_process(self) -> tuple[Any, ...]:
        """On its way into a process that is being spawned, it is the arguments of `attach`."""
        if context.get_spawning_popen() is None:
            return self.__reduce__()
        if self._file is None:
            self._file = heap.Arena(ctypes.sizeof(_Board))
            board = _Board.from_buffer(self._file.buffer)
            board.write(self._posted)
            board.resumed_state = self._boards[0].resumed_state
            board.resumed_seed = self._boards[0].resumed_seed
            self._boards.append(board)
        return tuple, ([self._file, self._posted],)

    def attach(self, file: heap.Arena, post: _Post) -> None:
        self._begin(_Board.from_buffer(file.buffer), post)


def _after_fork() -> None:
    """A forked process may turn out to be a worker, or a rank with workers of its own."""
    for link in _links:
        link._begin(link._boards[-1], link._posted)


_links: weakref.WeakSet[WorkerLink] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_after_fork)
reduction.ForkingPickler.register(WorkerLink, WorkerLink._reduce_for_process)
