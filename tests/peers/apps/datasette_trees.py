"""Datasette over a table of 350 trees. Prints its port, then serves until its input closes."""

import socket
import sqlite3
import sys
import threading

import uvicorn
from datasette.app import Datasette

with sqlite3.connect("park.db") as db:
    db.execute("create table trees (id integer primary key, name text, height integer)")
    db.executemany("insert into trees values (?, ?, ?)", [(n, f"Oak | {n}", n * 3) for n in range(1, 351)])

listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(Datasette(["park.db"]).app(), log_level="warning"))
threading.Thread(target=server.run, args=([listener],), daemon=True).start()
print(listener.getsockname()[1], flush=True)
sys.stdin.read()
