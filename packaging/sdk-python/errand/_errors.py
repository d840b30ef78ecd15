from . import wire


class ErrandError(Exception):
    """The server refused a request, or could not be reached. `code` is the API's, or `connection`."""

    def __init__(self, message: str, code: str = "connection", status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class DeliverableError(Exception):
    """A turn ended without a valid value. The session is still open to a follow-up."""

    def __init__(self, message: str, result: wire.RequestStatusReply) -> None:
        # Both are in `args`, so that the error can be pickled between worker processes.
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


class SignatureError(Exception):
    """A webhook is not Errand's."""
