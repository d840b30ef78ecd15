import hmac
import json
from typing import cast

from . import wire
from ._errors import SignatureError


def verify_webhook(body: bytes | str, signature: str | None, secret: str) -> wire.Webhook | wire.BatchCompletedWebhook:
    """Checks a delivery against its `X-Coframe-Signature` header, and parses it.

    `body` must be the request's own bytes or text: JSON that was parsed and written again has another signature.
    """
    if not secret:
        raise ValueError("The webhook secret is empty.")
    if not isinstance(body, bytes | bytearray | str):
        raise TypeError("Pass the request's raw body, not parsed JSON.")
    digest = hmac.digest(secret.encode(), body.encode() if isinstance(body, str) else body, "sha256")
    if not hmac.compare_digest((signature or "").encode(), f"sha256={digest.hex()}".encode()):
        raise SignatureError("X-Coframe-Signature is missing or does not match")
    return cast("wire.Webhook | wire.BatchCompletedWebhook", json.loads(body))
