"""A typed client for Errand. `Errand` blocks, and `AsyncErrand` has the same calls for asyncio."""

from . import wire
from ._async import AsyncErrand, AsyncSession, AsyncTurn
from ._errors import DeliverableError, ErrandError, SignatureError
from ._sync import Errand, Session, Turn
from ._webhook import verify_webhook

__all__ = [
    "AsyncErrand",
    "AsyncSession",
    "AsyncTurn",
    "DeliverableError",
    "Errand",
    "ErrandError",
    "Session",
    "SignatureError",
    "Turn",
    "verify_webhook",
    "wire",
]
