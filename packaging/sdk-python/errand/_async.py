from __future__ import annotations

import time
from asyncio import sleep
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, Generic, Literal, cast

import httpx
from typing_extensions import Self, Unpack

from . import wire
from ._errors import ErrandError
from ._protocol import Config, EventParser, Result, Value, fields, idempotent, inputs_of, row_of, segment, value_of, with_schema


class AsyncErrand:
    """A client of one server. `url` and `api_key` default to `ERRAND_SERVER` and `ERRAND_API_KEY`.

    A lost connection, a 429 or a 5xx is tried `max_retries` more times, after `retry_delay` seconds that double up to sixteen
    times. `timeout` is the longest silence on a call or a stream, where the server speaks every 15 seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        max_retries: int = 6,
        retry_delay: float = 0.5,
        timeout: float = 60,
        http_client: httpx.AsyncClient | None = None,
    ) -> None:
        self._config = Config(url, api_key, max_retries, retry_delay, timeout)
        self._owns_http = http_client is None
        # Each turn that is awaited holds a connection, so a cap would stall the others.
        self._http = http_client or httpx.AsyncClient(limits=httpx.Limits(max_connections=None, max_keepalive_connections=20))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """A client that was passed in is left open."""
        if self._owns_http:
            await self._http.aclose()

    async def create(
        self, prompt: str | list[wire.MessageInput], /, schema: type[Value] | None = None, **options: Unpack[wire.CreateOptions]
    ) -> AsyncTurn[Value]:
        """Creates a session, and returns its first turn as soon as that is accepted."""
        messages = [{"role": "user", "parts": [{"type": "text", "text": prompt}]}] if isinstance(prompt, str) else prompt
        return await self._start(with_schema(idempotent({**options, "messages": messages}), schema), schema)

    async def run(
        self, prompt: str | list[wire.MessageInput], /, schema: type[Value] | None = None, **options: Unpack[wire.CreateOptions]
    ) -> Value:
        """Creates a session and waits for its value. The agent's questions go unanswered, unless `limits` gives them time."""
        if schema is None and not options.get("output_schema"):
            raise TypeError("run() needs schema or output_schema.")
        options["limits"] = {"maxWaitSeconds": 0, **(options.get("limits") or {})}
        turn = await self.create(prompt, schema, **options)
        return await turn.value()

    def session(self, id: str, schema: type[Value] | None = None) -> AsyncSession[Value]:
        """A session made earlier. This sends nothing."""
        return AsyncSession(self, id, schema)

    def task(self, name: str, schema: type[Value] | None = None) -> AsyncTask[Value]:
        """A task to save, or one saved earlier. This sends nothing."""
        return AsyncTask(self, name, schema)

    def batch(self, id: str, schema: type[Value] | None = None) -> AsyncBatch[Value]:
        """A batch started earlier. This sends nothing."""
        return AsyncBatch(self, id, schema)

    def sessions(
        self, *, metadata: Mapping[str, str | float | bool] | None = None, **filters: Unpack[wire.ListOptions]
    ) -> AsyncIterator[wire.SessionSummary]:
        """Every session that passes the filters, newest first."""
        query = fields(filters) | {f"metadata.{key}": value for key, value in (metadata or {}).items()}
        return self._pages("/api/sessions", "sessions", query)

    def tasks(self) -> AsyncIterator[wire.TaskSummary]:
        return self._pages("/api/tasks", "tasks", {})

    def batches(self, task: str | None = None) -> AsyncIterator[wire.Batch]:
        """Newest first."""
        return self._pages("/api/batches", "batches", fields({"task": task}))

    async def create_batch(
        self,
        task: str | wire.SaveTask,
        inputs: Iterable[str | wire.BatchInput] | None = None,
        schema: type[Value] | None = None,
        **options: Unpack[wire.BatchOptions],
    ) -> AsyncBatch[Value]:
        """Starts a batch of a saved task, or of one that is given in place. An input that is a string is a target's address."""
        given = task if isinstance(task, str) else with_schema(dict(task), schema)
        receipt = await self._json("POST", "/api/batches", json=idempotent({**options, "task": given, "inputs": inputs_of(inputs)}))
        return self.batch(receipt["batchId"], schema)

    async def _start(self, body: dict[str, Any], schema: type[Value] | None) -> AsyncTurn[Value]:
        receipt = await self._json("POST", "/api/session", json=body)
        return AsyncTurn(self.session(receipt["sessionId"], schema), receipt["requestId"], receipt.get("warnings"))

    async def _call(self, method: str, path: str, *, once: bool = False, **request: Any) -> httpx.Response:
        """`once` is for a call that would act again if it were repeated."""
        config = self._config
        failures = config.max_retries if once else 0
        while True:
            try:
                response = await self._http.request(method, config.url + path, headers=config.headers, timeout=config.timeout, **request)
                if response.is_success:
                    return response
                raise config.refusal(response)
            except (httpx.RequestError, ErrandError) as error:
                await sleep(config.delay_after(error, failures))
                failures += 1

    async def _json(self, method: str, path: str, **request: Any) -> Any:
        response = await self._call(method, path, **request)
        try:
            return response.json()
        except ValueError:
            raise self._config.refusal(response) from None

    async def _pages(self, path: str, name: str, query: dict[str, Any]) -> AsyncIterator[Any]:
        while True:
            page = await self._json("GET", path, params=query)
            for item in page[name]:
                yield item
            if page.get("nextCursor") is None:
                return
            query["cursor"] = page["nextCursor"]

    async def _follow(self, path: str, timeout: float | None) -> AsyncIterator[wire.Event]:
        config, last_id, failures = self._config, "", 0
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while (left := deadline - time.monotonic()) > 0:
            parser, headers = EventParser(last_id), {**config.headers, "last-event-id": last_id}
            try:
                async with self._http.stream("GET", config.url + path, headers=headers, timeout=min(left, config.timeout)) as response:
                    if response.status_code == 204:
                        return
                    if not response.is_success:
                        await response.aread()
                        raise config.refusal(response)
                    async for chunk in response.aiter_bytes():
                        for event in parser.feed(chunk):
                            last_id, failures = parser.last_id, 0
                            if event is not None:
                                yield event
                                if event["kind"] == "run.completed":
                                    return
                        if time.monotonic() >= deadline:
                            break
                raise ErrandError("the stream ended before run.completed")
            except (httpx.RequestError, ErrandError) as error:
                if (left := deadline - time.monotonic()) > 0:
                    await sleep(min(left, config.delay_after(error, failures)))
                    failures += 1
        raise TimeoutError(f"the turn did not end within {timeout} s; it goes on, unless it is cancelled")


class AsyncSession(Generic[Value]):
    def __init__(self, client: AsyncErrand, id: str, schema: type[Value] | None) -> None:
        self.id = id
        self.url = f"{client._config.url}/edit/{segment(id)}"
        """The page where people watch or join."""
        self._client = client
        self._schema = schema
        self._path = f"/api/sessions/{segment(id)}"

    async def send(self, message: str | list[wire.MessageInput], /, **options: Unpack[wire.SendOptions]) -> AsyncTurn[Value]:
        """Queues a follow-up, or answers the open question. With `steer`, it joins the running turn."""
        body = idempotent({**options, "text" if isinstance(message, str) else "messages": message})
        receipt = await self._client._json("POST", f"{self._path}/agent/messages", json=body)
        return self.turn(receipt["requestId"])

    async def decide(
        self, approval_id: str, *, approve: bool, reason: str | None = None, user_id: str | None = None
    ) -> wire.ApprovalRecordReply:
        """Approves or refuses a call that `tools.approve` holds. Never retried: a second decision is a conflict."""
        path, body = f"{self._path}/agent/approvals/{segment(approval_id)}", {"approve": approve, "reason": reason, "userId": user_id}
        return cast(wire.ApprovalRecordReply, await self._client._json("POST", path, json=body, once=True))

    async def approvals(self) -> list[wire.ApprovalRecord]:
        """Every call that needed approval, with its decision once it has one."""
        reply: wire.ApprovalsReply = await self._client._json("GET", f"{self._path}/agent/approvals")
        return reply["approvals"]

    def turn(self, request_id: str) -> AsyncTurn[Value]:
        """A turn that was accepted earlier, such as one that a webhook names."""
        return AsyncTurn(self, request_id)

    async def status(self) -> wire.AgentStatusReply:
        return cast(wire.AgentStatusReply, await self._client._json("GET", f"{self._path}/agent/status"))

    async def profile(self) -> wire.SessionReply:
        return cast(wire.SessionReply, await self._client._json("GET", self._path))

    def messages(self) -> AsyncIterator[wire.Message]:
        """The whole transcript, oldest first."""
        return self._client._pages(f"{self._path}/messages", "messages", {})

    async def files(self) -> wire.ListingReply:
        return cast(wire.ListingReply, await self._client._json("GET", f"{self._path}/files"))

    async def read_file(self, path: str) -> bytes:
        response = await self._client._call("GET", f"{self._path}/files/{segment(path)}")
        return response.content

    async def write_file(self, path: str, content: bytes | str) -> None:
        await self._client._call("PUT", f"{self._path}/files/{segment(path)}", content=content)

    def evidence(self) -> AsyncIterator[wire.Evidence]:
        return self._client._pages(f"{self._path}/evidence", "evidence", {})

    async def read_evidence(self, id: str) -> bytes:
        response = await self._client._call("GET", f"{self._path}/evidence/{segment(id)}")
        return response.content

    async def cancel(self) -> int:
        """Ends the running turn and every queued one, and says how many. Never retried: it could end a later turn."""
        reply: wire.CancelledReply = await self._client._json("POST", f"{self._path}/agent/cancel", once=True)
        return reply["cancelled"]

    async def delete(self) -> None:
        await self._client._call("DELETE", self._path, once=True)


class AsyncTurn(Generic[Value]):
    """One accepted message, and what becomes of it. A `timeout`, in seconds, ends the wait with `TimeoutError`, and not the turn."""

    def __init__(self, session: AsyncSession[Value], request_id: str, warnings: list[wire.Warning] | None = None) -> None:
        self.session = session
        self.request_id = request_id
        self.warnings = warnings or []
        """What the server said at acceptance that the session must do without."""
        self._path = f"{session._path}/requests/{segment(request_id)}"

    def events(self, timeout: float | None = None) -> AsyncIterator[wire.Event]:
        """From the turn's start to its end. It reconnects by itself, losing only the `text.delta` events in between."""
        return self.session._client._follow(f"{self._path}/stream", timeout)

    async def status(self) -> wire.RequestStatusReply:
        return cast(wire.RequestStatusReply, await self.session._client._json("GET", self._path))

    async def result(self, timeout: float | None = None) -> wire.RequestStatusReply:
        """Waits for the end, whatever the outcome."""
        async for _ in self.events(timeout):
            pass
        return await self.status()

    async def sources(self, seen: bool | None = None, timeout: float | None = None) -> AsyncIterator[wire.FieldSource]:
        """Waits for the end, then gives each checked field of the value and where it was seen."""
        async for _ in self.events(timeout):
            pass
        async for field in self.session._client._pages(f"{self._path}/sources", "sources", {} if seen is None else {"seen": seen}):
            yield field

    async def unseen(self, timeout: float | None = None) -> list[str]:
        """The JSON Pointers of all the value's fields that no page, file or message showed."""
        return [field["pointer"] async for field in self.sources(False, timeout)]

    async def value(self, timeout: float | None = None) -> Value:
        """Waits for the deliverable. Raises `DeliverableError` unless it is ready."""
        return value_of(await self.result(timeout), self.session._schema)


class AsyncTask(Generic[Value]):
    def __init__(self, client: AsyncErrand, name: str, schema: type[Value] | None) -> None:
        self.name = name
        self._client = client
        self._schema = schema
        self._path = f"/api/tasks/{segment(name)}"

    async def save(self, prompt: str, /, **options: Unpack[wire.SaveOptions]) -> Self:
        """Takes the place of the whole of the last version, unless nothing differs."""
        await self._client._call("PUT", self._path, json=with_schema(fields({**options, "prompt": prompt}), self._schema))
        return self

    async def read(self) -> wire.TaskReply:
        """Without its secrets."""
        return cast(wire.TaskReply, await self._client._json("GET", self._path))

    async def create(self, **options: Unpack[wire.RunOptions]) -> AsyncTurn[Value]:
        """Runs it on one input."""
        return await self._client._start(idempotent({**options, "task": self.name}), self._schema)

    async def batch(self, inputs: Iterable[str | wire.BatchInput] | None = None, **options: Unpack[wire.BatchOptions]) -> AsyncBatch[Value]:
        """Runs it on these inputs, or else on those that it holds. A string is a target's address."""
        return await self._client.create_batch(self.name, inputs, self._schema, **options)

    async def history(self, key: str) -> AsyncIterator[Result[Value]]:
        """One key's runs, newest first."""
        async for result in self._client._pages(f"{self._path}/history", "results", {"key": key}):
            yield Result(result, self._schema)

    async def recipe(self, key: str) -> wire.RecipeReply:
        return cast(wire.RecipeReply, await self._client._json("GET", f"{self._path}/recipe", params={"key": key}))

    async def discard_recipe(self, key: str) -> None:
        await self._client._call("DELETE", f"{self._path}/recipe", params={"key": key})

    async def pause(self) -> None:
        await self._client._call("POST", f"{self._path}/pause")

    async def resume(self) -> None:
        await self._client._call("POST", f"{self._path}/resume")

    async def delete(self) -> None:
        """Its batches and sessions stay."""
        await self._client._call("DELETE", self._path, once=True)


class AsyncBatch(Generic[Value]):
    def __init__(self, client: AsyncErrand, id: str, schema: type[Value] | None) -> None:
        self.id = id
        self.url = f"{client._config.url}/batches/{segment(id)}"
        """The page that shows it as a table."""
        self._client = client
        self._schema = schema
        self._path = f"/api/batches/{segment(id)}"

    async def status(self) -> wire.BatchReply:
        return cast(wire.BatchReply, await self._client._json("GET", self._path))

    async def wait(self, timeout: float | None = None, on_progress: Callable[[wire.BatchReply], object] | None = None) -> wire.BatchReply:
        """Returns once every input has ended, however it did."""
        began, delay = time.monotonic(), 0.1
        while True:
            status = await self.status()
            if on_progress is not None:
                on_progress(status)
            if status["status"] == "completed":
                return status
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"the batch did not end within {timeout} s; it goes on, unless it is cancelled")
            await sleep(delay)
            delay = min(2 * delay, 2)

    async def results(self, **filters: Unpack[wire.ResultOptions]) -> AsyncIterator[Result[Value]]:
        """In the order of the inputs, as they stand now."""
        async for result in self._client._pages(f"{self._path}/results", "results", fields(filters)):
            yield Result(result, self._schema)

    async def rows(self, timeout: float | None = None) -> list[dict[str, Any]]:
        """Waits for the end, and gives a flat record for each input, fit for `pandas.DataFrame`."""
        await self.wait(timeout)
        return [row_of(result.details) async for result in self.results()]

    async def download(self, format: Literal["csv", "xlsx", "jsonl"], **filters: Unpack[wire.ResultOptions]) -> bytes:
        """All the results as one file."""
        response = await self._client._call("GET", f"{self._path}/results", params=fields({**filters, "format": format}))
        return response.content

    async def cancel(self) -> int:
        """Returns how many inputs were stopped or kept from starting."""
        return int((await self._client._json("POST", f"{self._path}/cancel"))["cancelled"])

    async def retry(self, limits: wire.LimitsInput | None = None) -> int:
        """Runs the failed inputs again, and returns how many there are."""
        return int((await self._client._json("POST", f"{self._path}/retry", json={"limits": limits}, once=True))["retried"])

    async def delete(self) -> None:
        """Erases it with all of its sessions."""
        await self._client._call("DELETE", self._path, once=True)
