"""The one kind of error that users are meant to see."""


class HyperchartError(Exception):
    """A refusal: nothing was changed, and the message says where, why and what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        """A stable name for the cause, such as `RUN_NOT_FOUND`."""
        self.message = message

    def __str__(self) -> str:
        return self.message
