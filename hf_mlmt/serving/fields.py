"""A request's fields, which may come in its query, as JSON or as a form."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from hf_mlmt.errors import UserError
from hf_mlmt.serving.limits import MIB

MOST_FORM_FIELDS = 1000

Language = Annotated[str, Field(max_length=50, pattern=r"^[\w ()-]+$")]


class Upload(BaseModel):
    """A file that a client has sent."""

    name: str
    content: bytes


class Fields(BaseModel):
    """What every request may have. Fields that are not known are ignored, since clients send some of their own."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: Language = "auto"
    target: Language | None = None


class TextFields(Fields):
    """The fields of `/translate` and `/detect`. LibreTranslate does not have `confidence`."""

    q: str | list[str]
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0)
    confidence: bool = False

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class FileFields(Fields):
    """The fields of `/translate_file`. LibreTranslate does not have `columns` and `encoding`."""

    file: Upload
    columns: str = ""
    encoding: str | None = None


SomeFields = TypeVar("SomeFields", bound=Fields)


async def read_values(request: Request, most_bytes: int, seconds: float) -> dict[str, object]:
    """Return the values in a request's query and body. An empty one is left out, unless it is the text."""
    body = await _read_body(request, most_bytes, seconds)
    content_type = request.headers.get("content-type", "").lower()
    values = _url_encoded(request.scope["query_string"])
    if content_type.startswith("multipart/"):
        values |= await _multipart(request, body)
    elif "json" in content_type or body.lstrip().startswith(b"{"):  # `curl -d` calls its JSON a form.
        values |= _json(body)
    else:
        values |= _url_encoded(body)
    return {name: value for name, value in values.items() if name == "q" or value not in ("", None)}


def checked(values: dict[str, object], kind: type[SomeFields]) -> SomeFields:
    """Return the values as fields of a kind, or name the first that is missing or wrong."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] == "missing":
            raise UserError(f"The request has no {name}.") from None
        language = "It should be a language's code"
        advice = {
            "q": "It should be a string or a list of strings",
            "file": "It should be a file in a multipart form",
            "source": language,
            "target": language,
        }
        raise UserError(f"The request's {name} is not valid. {advice.get(name, first['msg'])}.") from None


async def _read_body(request: Request, most_bytes: int, seconds: float) -> bytes:
    too_large = f"The request is too large. It may have {most_bytes / MIB:g} MiB."
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise HTTPException(413, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:  # A body in chunks declares no length.
                    raise HTTPException(413, too_large)
    except TimeoutError:
        raise HTTPException(408, f"The request did not arrive within {seconds:g} seconds.") from None
    return bytes(body)


def _json(body: bytes) -> dict[str, object]:
    try:
        values = from_json(body, cache_strings=False) if body else {}
    except ValueError as error:
        raise UserError(f"The request is not valid JSON: {error}.") from None
    if not isinstance(values, dict):
        raise UserError("The request's JSON should be an object.")
    return values


def _url_encoded(form: bytes) -> dict[str, object]:
    """Read a form as UTF-8. Starlette would read the characters that are not escaped as Latin-1."""
    try:
        items = parse_qsl(form.decode(), keep_blank_values=True, errors="strict", max_num_fields=MOST_FORM_FIELDS)
    except UnicodeDecodeError:
        raise UserError("The request is not in UTF-8.") from None
    except ValueError:
        raise UserError(f"A form may have {MOST_FORM_FIELDS:,} fields. Send a longer list as JSON.") from None
    return _by_name(items)


async def _multipart(request: Request, body: bytes) -> dict[str, object]:
    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    items: list[tuple[str, object]] = []
    async with Request(request.scope, replay).form(max_files=1, max_fields=MOST_FORM_FIELDS) as form:
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                items.append((name, Upload(name=value.filename or "", content=await value.read())))
            else:
                items.append((name, value))
    return _by_name(items)


def _by_name(items: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Return a form's values. A name that is repeated has a list."""
    lists: dict[str, list[object]] = {}
    for name, value in items:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
