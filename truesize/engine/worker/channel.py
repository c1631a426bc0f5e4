"""Python objects over a socket, between a notebook and its worker.

multiprocessing's Pipe would do, but it copies an array several times, which is a third of a short run.
"""

import io
import pickle
import selectors
import socket
from types import SimpleNamespace
from typing import Any


class Channel:
    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)
        self._end = end
        # With a larger buffer it would read ahead, and `poll` would miss the next message.
        self._reader = io.BufferedReader(socket.SocketIO(end, "rb"), buffer_size=1)

    def send(self, message: object) -> None:
        pickle.dump(message, SimpleNamespace(write=self._end.sendall), protocol=5)

    def receive(self) -> Any:
        try:
            return pickle.load(self._reader)
        except pickle.UnpicklingError:
            raise EOFError("The other end closed in the middle of a message.") from None

    def poll(self, seconds: float) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._end, selectors.EVENT_READ)
            return bool(selector.select(seconds))

    def close(self) -> None:
        self._end.close()
