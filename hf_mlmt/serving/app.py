"""The routes of LibreTranslate's API, and what every request goes through."""

import asyncio
import logging
import traceback
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.resources import files
from typing import TypeVar
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hf_mlmt.documents.formats import SUFFIXES
from hf_mlmt.errors import UserError
from hf_mlmt.serving.access import check_key, refuse_other_sites
from hf_mlmt.serving.downloads import Downloads
from hf_mlmt.serving.fields import FileFields, SomeFields, TextFields, checked, read_values
from hf_mlmt.serving.limits import Limits
from hf_mlmt.serving.service import Service
from hf_mlmt.settings.languages import language_name

log = logging.getLogger(__name__)

PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    "form-action 'none'; frame-ancestors 'none'"
)
SECONDS_TO_DISCARD = 2
MILLISECONDS_BETWEEN_KEYSTROKES = 500  # Clients that translate as one types wait this long.

Endpoint = Callable[[Request], Awaitable[Response]]
Result = TypeVar("Result")


class Api:
    """The API of one model. Once `is_stopping` is set, it takes no new work but still hands out finished files."""

    def __init__(self, service: Service, key: str | None, limits: Limits) -> None:
        self.is_stopping = False
        self._service = service
        self._key = key
        self._limits = limits
        self._downloads = Downloads(limits)
        self._in_progress: Counter[type] = Counter()

    def app(self) -> ASGIApp:
        """Return the application that an ASGI server runs."""
        endpoints: list[tuple[str, Endpoint, list[str]]] = [
            ("/", self._page, ["GET"]),
            ("/health", self._health, ["GET"]),
            ("/languages", self._languages, ["GET", "POST"]),
            ("/frontend/settings", self._settings, ["GET"]),
            ("/detect", self._detect, ["POST"]),
            ("/translate", self._translate, ["POST"]),
            ("/translate_file", self._translate_file, ["POST"]),
            ("/download_file/{token}/{name}", self._download, ["GET"]),
        ]
        routes = [
            Route(path, partial(self._answer, endpoint), methods=methods) for path, endpoint, methods in endpoints
        ]
        app: ASGIApp = Starlette(routes=routes, exception_handlers={HTTPException: _as_json})
        if self._key:  # A browser never adds the key by itself, so a page that has it may use it.
            app = CORSMiddleware(app, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
        return partial(_with_lingering_close, app)

    def is_idle(self) -> bool:
        """Return whether the server could stop without losing anyone's work."""
        return not self._in_progress.total() and not self._downloads.expects_a_client()

    async def _answer(self, endpoint: Endpoint, request: Request) -> Response:
        try:
            if not self._key:
                refuse_other_sites(request)
            return await endpoint(request)
        except HTTPException:
            raise
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        except ClientDisconnect:
            raise HTTPException(400, "The client has gone.") from None
        except Exception as error:
            # The error's message is left out, since it may quote the text.
            frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
            log.error(f"A request failed with {type(error).__name__}:\n{frames}")
            raise HTTPException(500, f"The server failed with {type(error).__name__}.") from None

    @asynccontextmanager
    async def _admitted(self, request: Request, kind: type[SomeFields]) -> AsyncIterator[SomeFields]:
        """Give a request its place among those in progress before its body is read, and yield its fields."""
        limits = self._limits
        has_file = kind is FileFields
        self._refuse_if_stopping()
        if self._in_progress[kind] >= (limits.files if has_file else limits.requests):
            raise HTTPException(429, "The server is busy. Try again in a moment.", {"Retry-After": "1"})
        self._in_progress[kind] += 1
        try:
            values = await read_values(
                request, limits.file_bytes if has_file else limits.body_bytes, limits.body_seconds
            )
            check_key(str(values.get("api_key", "")), self._key)
            yield checked(values, kind)
        finally:
            self._in_progress[kind] -= 1

    def _refuse_if_stopping(self) -> None:
        if self.is_stopping:
            raise HTTPException(503, "The server is stopping.")

    async def _page(self, request: Request) -> Response:
        page = files("hf_mlmt.serving").joinpath("page.html").read_bytes()
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    async def _health(self, request: Request) -> Response:
        self._refuse_if_stopping()
        return JSONResponse({"status": "ok"})

    async def _languages(self, request: Request) -> Response:
        return JSONResponse(self._service.pairs.listing())

    async def _settings(self, request: Request) -> Response:
        source, target = self._service.pairs.first
        settings = {
            "apiKeys": bool(self._key),
            "keyRequired": bool(self._key),
            "charLimit": self._limits.characters,
            "frontendTimeout": MILLISECONDS_BETWEEN_KEYSTROKES,
            "suggestions": False,
            "filesTranslation": True,
            "supportedFilesFormat": sorted(SUFFIXES),
            "language": {"source": _named(source or "auto"), "target": _named(target or "")},
        }
        return JSONResponse(settings)

    async def _detect(self, request: Request) -> Response:
        async with self._admitted(request, TextFields) as fields:
            detected = await asyncio.to_thread(self._service.pairs.detect_language, fields.texts)
        return JSONResponse([detected._asdict()])

    async def _translate(self, request: Request) -> Response:
        async with self._admitted(request, TextFields) as fields:
            return JSONResponse(await _while_connected(request, self._service.translate_text(fields)))

    async def _translate_file(self, request: Request) -> Response:
        async with self._admitted(request, FileFields) as fields:
            download = await _while_connected(request, self._service.translate_file(fields))
            token = self._downloads.add(download)
        url = f"{request.base_url}download_file/{token}/{quote(download.name, safe='')}"
        return JSONResponse({"translatedFileUrl": url})

    async def _download(self, request: Request) -> Response:
        download = self._downloads.fetch(request.path_params["token"])
        if download is None:
            raise HTTPException(404, "There is no such file, or it has expired. Translate it again.")
        # A browser must save an uploaded page, and never run it as one of this server's.
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(download.name, safe='')}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(download.content, headers=headers, media_type="application/octet-stream")


def _named(code: str) -> dict[str, str]:
    return {"code": code, "name": language_name(code)}


async def _as_json(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


async def _while_connected(request: Request, work: Coroutine[None, None, Result]) -> Result:
    """Do some work for a request whose body has been read, and give it up if the client goes away."""
    working = asyncio.create_task(work)

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        working.cancel()

    watching = asyncio.create_task(cancel_on_disconnect())
    try:
        return await working
    except asyncio.CancelledError:  # If the client is still there to read this, a second Ctrl-C was the cause.
        raise HTTPException(503, "The server is stopping.") from None
    finally:
        watching.cancel()


async def _with_lingering_close(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Run an application, and after an early answer discard the rest of the request for a moment.

    A client that is still sending would otherwise get a broken connection in place of its 413 or 429.
    """
    is_unread = True

    async def receive_and_note() -> Message:
        nonlocal is_unread
        message = await receive()
        is_unread = message.get("more_body", False)
        return message

    async def send_and_linger(message: Message) -> None:
        if is_unread and message["type"] == "http.response.body":
            await send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS_TO_DISCARD):
                    while is_unread:
                        await receive_and_note()
            message = {"type": "http.response.body"}
        await send(message)

    await app(scope, receive_and_note, send_and_linger)
