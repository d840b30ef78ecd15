"""What the blocking and the asyncio client share. Nothing here does I/O."""

import json
import os
import random
import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Generic, cast
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from typing_extensions import TypeVar

from . import wire
from ._errors import DeliverableError, ErrandError

Value = TypeVar("Value", default=Any)


class Config:
    def __init__(self, url: str | None, api_key: str | None, max_retries: int, retry_delay: float, timeout: float) -> None:
        key = (api_key or os.environ.get("ERRAND_API_KEY", "")).strip()
        if not key:
            raise ValueError("Pass api_key, or set ERRAND_API_KEY.")
        # httpx would quote a key like this in its complaint.
        if not (key.isascii() and key.isprintable()):
            raise ValueError("The API key has a character that a header cannot carry.")
        self.url = ((url or os.environ.get("ERRAND_SERVER", "")).strip() or "http://127.0.0.1:8787").rstrip("/")
        if not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("The server's url must start with http:// or https://.")
        self.headers = {"authorization": f"Bearer {key}"}
        self.max_retries = max_retries
        self.retry_delay = retry_delay
        self.timeout = timeout

    def refusal(self, response: httpx.Response) -> ErrandError:
        try:
            body = response.json()
            return ErrandError(body["error"], body["code"], response.status_code)
        except (ValueError, LookupError, TypeError):
            return ErrandError(f"{self.url} answered {response.status_code}, but not as Errand does", status=response.status_code)

    def delay_after(self, cause: Exception, failures: int) -> float:
        """The seconds to wait before another try. Raises if there is to be none."""
        if isinstance(cause, ErrandError):
            if failures >= self.max_retries or (cause.status is not None and cause.status != 429 and cause.status < 500):
                raise cause
        elif failures >= self.max_retries:
            raise ErrandError(f"no answer from {self.url}: {cause}") from cause
        return self.retry_delay * (1 << min(failures, 4)) * random.uniform(0.75, 1.25)


def segment(text: str) -> str:
    """One step of a URL's path. Dots are escaped too, since httpx would resolve `..`."""
    return quote(text, safe="").replace(".", "%2E")


def fields(options: Mapping[str, object]) -> dict[str, Any]:
    """Keyword arguments under the API's names. What is inside them is left as it is."""
    return {to_camel(name): value for name, value in options.items() if value is not None}


def idempotent(options: Mapping[str, object]) -> dict[str, Any]:
    """Every try carries one idempotency key, so an answer lost on its way back starts nothing twice."""
    body = fields(options)
    if not body.get("idempotencyKey", "").strip():
        body["idempotencyKey"] = str(uuid.uuid4())
    return body


def inputs_of(given: Iterable[str | wire.BatchInput] | None) -> list[wire.BatchInput] | None:
    # Each of these would be taken apart, into letters or keys.
    if isinstance(given, str | Mapping):
        raise TypeError("inputs takes a list, even of one input.")
    return None if given is None else [{"targetUrl": each} if isinstance(each, str) else each for each in given]


def with_schema(body: dict[str, Any], schema: type[Any] | None) -> dict[str, Any]:
    if isinstance(schema, dict):
        raise TypeError("schema takes a type, such as a pydantic model. Pass a plain JSON Schema as output_schema.")
    return body if schema is None else {"outputSchema": TypeAdapter(schema).json_schema(), **body}


def parse(value: object, schema: type[Value] | None) -> Value:
    # As JSON, so that a strict model takes dates and the like from their text.
    return cast(Value, value) if schema is None else TypeAdapter(schema).validate_json(json.dumps(value))


def value_of(result: wire.RequestStatusReply, schema: type[Value] | None) -> Value:
    deliverable: Mapping[str, Any] = result["deliverable"] or {}
    if deliverable.get("status") != "ready":
        raise DeliverableError(deliverable.get("error") or result["error"] or "the session has no schema", result)
    try:
        return parse(deliverable["value"], schema)
    except ValidationError as error:
        raise DeliverableError(str(error), result) from error


class Result(Generic[Value]):
    """What a task gave for one input. `details` has all that the API says of it."""

    def __init__(self, details: wire.RunResult, schema: type[Value] | None) -> None:
        self.key = details["key"]
        self.details = details
        self._schema = schema

    @cached_property
    def value(self) -> Value | None:
        """`None` unless it is ready. It is validated when first read, so one bad value does not end a whole loop."""
        return None if self.details["value"] is None else parse(self.details["value"], self._schema)


def row_of(result: wire.RunResult) -> dict[str, Any]:
    def cells(name: str, value: object) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from cells(f"{name}.{key}", inner)
        else:
            yield name, value

    own = {"key": result["key"], "status": result["status"], "error": result["error"], "changed": bool(result["changes"])}
    reply = {"reply": result.get("reply")} if result.get("reply") is not None else {}
    return own | reply | dict(cells("value", result["value"] or {}))


class EventParser:
    """Reads Errand's event stream. httpx's `iter_lines` would also split at U+2028 and its kin, which JSON leaves as they are."""

    def __init__(self, last_id: str) -> None:
        self.last_id = last_id
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[wire.Event | None]:
        """Yields each event that `chunk` completes, and `None` for a heartbeat."""
        searched = max(len(self._buffer) - 1, 0)
        self._buffer += chunk
        while (end := self._buffer.find(b"\n\n", searched)) >= 0:
            lines = dict(line.partition(": ")[::2] for line in self._buffer[:end].decode().split("\n"))
            del self._buffer[: end + 2]
            searched = 0
            self.last_id = lines.get("id", self.last_id)
            yield json.loads(lines["data"]) if "data" in lines else None
