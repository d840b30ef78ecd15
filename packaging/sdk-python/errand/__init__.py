"""A typed client for Errand. `Errand` blocks, and `AsyncErrand` has the same calls for asyncio."""

from . import wire
from ._async import AsyncBatch, AsyncErrand, AsyncSession, AsyncTask, AsyncTurn
from ._errors import DeliverableError, ErrandError, SignatureError
from ._protocol import Result
from ._sync import Batch, Errand, Session, Task, Turn
from ._webhook import verify_webhook

__all__ = [
    "AsyncBatch",
    "AsyncErrand",
    "AsyncSession",
    "AsyncTask",
    "AsyncTurn",
    "Batch",
    "DeliverableError",
    "Errand",
    "ErrandError",
    "Result",
    "Session",
    "SignatureError",
    "Task",
    "Turn",
    "verify_webhook",
    "wire",
]
