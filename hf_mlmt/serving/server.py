"""Listening on a port, and stopping without losing a request."""

import asyncio
import logging
import signal
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import uvicorn

from hf_mlmt.errors import UserError
from hf_mlmt.serving.app import Api

SECONDS_TO_SEND_LAST_ANSWERS = 10


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on a port, or on any free one for port 0."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """Return the URL at which a socket listens."""
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """Serves an API until SIGTERM or Ctrl-C, and then finishes its work. A second Ctrl-C does not wait for that."""

    def __init__(self, api: Api) -> None:
        config = uvicorn.Config(
            api.app(),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # A query may hold the text and the key.
            timeout_graceful_shutdown=SECONDS_TO_SEND_LAST_ANSWERS,
        )
        super().__init__(config)
        self._api = api

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # The port stays open meanwhile, since a translated file is fetched by a second request.
        self._api.is_stopping = True
        while not self._api.is_idle() and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own method has the signal raised again at the end, which would make an orderly stop a failure.
        if self.should_exit and sig == signal.SIGINT:
            self.force_exit = True
        self.should_exit = True


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence all warnings and all logging but errors. The engine and the parsers of documents may quote text."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
