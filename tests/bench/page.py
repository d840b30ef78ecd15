#!/usr/bin/env python3
"""Times the page on a session of 2,000 messages and a list of 100,000 sessions.

Run as `ERRAND_BIN=target/release/errand tests/bench/page.py`. It exits non-zero if a median passes its goal.
The long session is really run, on a scripted model. The others are copies of one real session's rows.
"""

import contextlib
import http.client
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY = "bench-key-0123456789"
TURNS, CALLS_IN_A_TURN = 20, 49
SESSIONS = 100_000
RUNS = 21
GOAL_MS, GOAL_BYTES = 100, 60_000

PROSE = "The **pricing** page has three plans; see https://example.com/pricing.\n\n- One\n- Two `code`\n\n" * 4
TEXT = {"type": "string"}
IDEA = {"type": "object", "properties": {"title": TEXT, "hypothesis": TEXT, "why": {"type": "array", "items": TEXT}}}
SCHEMA = {"type": "object", "properties": {"ideas": {"type": "array", "items": IDEA}}}


class Model(BaseHTTPRequestHandler):
    """Reads a file at every step until the turn has its calls, then delivers ten ideas."""

    calls = 0

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        delta = {"content": PROSE}
        if "response_format" in request:
            idea = {"title": "Annual first", "hypothesis": PROSE, "why": [PROSE[:80], str(Model.calls)]}
            delta = {"content": json.dumps({"ideas": [idea] * 10})}
        elif (len(request["messages"]) > 2 or "long" in str(request["messages"][-1])) and self.wants_a_call():
            # Each call differs, since the same one ten times would stop the work.
            function = {"name": "read_file", "arguments": json.dumps({"path": "notes.md", "count": 100 + Model.calls})}
            delta["tool_calls"] = [{"index": 0, "id": f"c{Model.calls}", "type": "function", "function": function}]
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if "tool_calls" in delta else "stop"}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())

    def wants_a_call(self):
        Model.calls += 1
        return Model.calls % (CALLS_IN_A_TURN + 1) > 0

    def log_message(self, *_):
        pass


class Client:
    def __init__(self, address, pid):
        self.pid = pid
        self.connection = http.client.HTTPConnection(address, timeout=600)
        self.headers = {"authorization": f"Bearer {KEY}", "origin": f"http://{address}"}
        self.headers["cookie"] = self.call("/sign-in", f"key={KEY}")[0].getheader("set-cookie").split(";")[0]

    def call(self, path, body=None):
        self.connection.request("POST" if body else "GET", path, body, self.headers)
        response = self.connection.getresponse()
        text = response.read()
        assert response.status < 400, (path, response.status, text)
        return response, text

    def turn(self, path, text, **fields):
        messages = [{"role": "user", "parts": [{"type": "text", "text": text}]}]
        receipt = json.loads(self.call(path, json.dumps({"messages": messages, **fields}))[1])
        assert b'"outcome":"succeeded"' in self.call(receipt["streamUrl"])[1]
        return receipt["sessionId"]

    def cpu_ms(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    def time(self, path):
        """The median time to the last byte, the server's mean CPU time, and the page."""
        self.call(path)
        times, cpu = [], self.cpu_ms()
        for _ in range(RUNS):
            start = time.perf_counter()
            response, page = self.call(path)
            times.append((time.perf_counter() - start) * 1000)
            assert response.status == 200
        return statistics.median(times), (self.cpu_ms() - cpu) / RUNS, page


@contextlib.contextmanager
def serving(data, model):
    settings = {
        "PATH": os.environ["PATH"],
        "ERRAND_API_KEY": KEY,
        "ERRAND_LOG": "off",
        "ERRAND_MODEL": "openai-compatible/scripted",
        "ERRAND_CONTEXT_WINDOW": "10000000",
        "ERRAND_MAX_TOKENS": "1000000000",
        "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1",
    }
    command = [os.environ["ERRAND_BIN"], "serve", "--listen", "127.0.0.1:0", "--data", data]
    with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as server:
        try:
            announcement = next(line for line in server.stderr if "listening on" in line)
            yield Client(announcement.split("//")[1].strip(), server.pid)
        finally:
            server.terminate()


def multiply(database):
    """Copies session 1 until there are SESSIONS, and returns how many messages session 2 has."""
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY)")
        db.executemany("INSERT INTO copies VALUES (?)", ((n,) for n in range(3, SESSIONS + 1)))
        own = {"id": "n", "session_id": "n", "public_id": "printf('session-%012x', n)"}
        for table in ["sessions", "profiles", "turns", "tags"]:
            key = "id" if table == "sessions" else "session_id"
            columns = ", ".join(own.get(column[1], column[1]) for column in db.execute(f"PRAGMA table_info({table})"))
            db.execute(f"INSERT INTO {table} SELECT {columns} FROM copies, {table} WHERE {key} = 1")
        db.execute("INSERT INTO unindexed SELECT n << 20 | 1, 'Review the pricing of shop' || n FROM copies")
        return db.execute("SELECT count(*) FROM messages WHERE session_id = 2").fetchone()[0]


def main():
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as data:
        with serving(data, model) as client:
            client.turn("/api/session", "Review the pricing", outputSchema=SCHEMA, metadata={"batch": "night"})
            files = [{"path": "notes.md", "text": PROSE * 2}]
            session = client.turn("/api/session", "A long job", outputSchema=SCHEMA, files=files)
            for _ in range(TURNS - 1):
                client.turn(f"/api/sessions/{session}/agent/messages", "Go on")
        messages = multiply(f"{data}/errand.db")
        assert messages >= 2000, messages
        with serving(data, model) as client:
            return report(client, f"/edit/{session}", messages)


def report(client, session, messages):
    slowest = 0
    for name, path in [
        (f"a session of {messages:,} messages", session),
        ("its earlier messages", f"{session}?before=msg-1021"),
        (f"the list of {SESSIONS:,} sessions", "/"),
        ("its last page", "/?cursor=60"),
        ("by result and metadata", "/?deliverable=ready&metadata.batch=night"),
        ("by a state that none has", "/?state=errored"),
        ("by a word that one has", "/?q=shop54321"),
        ("by a word that all have", "/?q=pricing"),
    ]:
        median, cpu, page = client.time(path)
        slowest = max(slowest, median)
        print(f"{name:32}{median:7.1f} ms{cpu:7.1f} ms CPU{len(page) / 1000:7.0f} kB")
    assets = set(re.findall(r"/static/\w+\.(?:css|js)", page.decode()))
    size = sum(len(client.call(asset)[1]) for asset in assets)
    print(f"{'scripts and styles':56}{size / 1000:7.0f} kB")
    return int(slowest > GOAL_MS or size > GOAL_BYTES)


if __name__ == "__main__":
    sys.exit(main())
