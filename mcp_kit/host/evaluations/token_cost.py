"""The number of input tokens that a server's tool definitions add to each model request."""

import json
import math
from dataclasses import dataclass

from mcp_kit.host.models.model import Model
from mcp_kit.protocol.events import JsonObject

CHARACTERS_PER_TOKEN = 4
PROBE_QUESTION = "Reply with the word OK."


@dataclass(frozen=True, repr=False)
class TokenCost:
    """The cost of the tool definitions in one request.

    Attributes:
        total: The tokens of all definitions. If it is measured, it includes the instructions that
            the provider adds about tools.
        is_estimated: Whether `total` is estimated, because the model reports no token usage.
        estimates_by_tool: The tokens of each definition, by function name. They are always
            estimated, at `CHARACTERS_PER_TOKEN`.
    """

    total: int
    is_estimated: bool
    estimates_by_tool: dict[str, int]

    def __repr__(self) -> str:
        return f"{self.total:,} tokens in each request ({self.method})"

    @property
    def method(self) -> str:
        """How `total` was obtained."""
        if self.is_estimated:
            return f"estimated at {CHARACTERS_PER_TOKEN} characters per token"
        return "measured by the model"


def estimate_token_cost(functions: list[JsonObject]) -> TokenCost:
    """Estimate the cost from the length of the definitions.

    Args:
        functions: The `tools` of a model request.

    Returns:
        The cost, labelled as an estimate.
    """
    estimates = {
        function["function"]["name"]: math.ceil(
            len(json.dumps(function, ensure_ascii=False)) / CHARACTERS_PER_TOKEN
        )
        for function in functions
    }
    return TokenCost(sum(estimates.values()), True, estimates)


def measure_token_cost(model: Model, functions: list[JsonObject]) -> TokenCost:
    """Send one question with and without the definitions, and subtract the input token counts.

    Args:
        model: The model.
        functions: The `tools` of a model request.

    Returns:
        The cost. It is an estimate if the model reports no plausible usage.

    Raises:
        ModelError: A request failed.
    """
    estimate = estimate_token_cost(functions)
    messages = [{"role": "user", "content": PROBE_QUESTION}]
    usage_with_tools = model.generate_reply(messages, functions).usage
    if usage_with_tools is None:
        return estimate
    usage_without_tools = model.generate_reply(messages, []).usage
    if usage_without_tools is None:
        return estimate
    total = usage_with_tools.input_tokens - usage_without_tools.input_tokens
    return TokenCost(total, False, estimate.estimates_by_tool) if total > 0 else estimate
