"""The models that a host can use.

`model.Model` is the protocol. Each implementation has one module: `openai_model`,
`scripted_model` and `user_model`. The other modules support those.
"""

__all__ = [
    "api_keys",
    "arithmetic",
    "arithmetic_grammar",
    "arithmetic_precision",
    "call_directives",
    "chat_completions",
    "chat_model",
    "endpoint_urls",
    "error_causes",
    "history_repair",
    "http_clients",
    "local",
    "model",
    "openai_model",
    "plan_replay",
    "plans",
    "replies",
    "reply_stream",
    "request_validation",
    "responses_api",
    "responses_client",
    "scripted_model",
    "user_model",
]
