"""Chat completions, with the charge that a gateway adds to its usage."""

from typing import Any

from openai.types.chat import ChatCompletion
from pydantic_ai.models.openai import OpenAIChatModel


class ChatGateway(OpenAIChatModel):
    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Any] | None:
        details = super()._process_provider_details(response)
        cost = getattr(response.usage, "cost", None)
        return details if cost is None else {**(details or {}), "cost": cost}
