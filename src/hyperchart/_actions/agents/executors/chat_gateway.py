"""Chat completions, with the charge that a gateway adds to its usage."""

from typing import Any

from openai.types.chat import ChatCompletion
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel


class ChatGateway(OpenAIChatModel):
    @classmethod
    def like(cls, model: Model) -> Model:
        assert isinstance(model, OpenAIChatModel) and model.provider is not None
        return cls(model.model_name, provider=model.provider)

    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Any] | None:
        details = super()._process_provider_details(response)
        cost = getattr(response.usage, "cost", None)
        return details if cost is None else {**(details or {}), "cost": cost}
