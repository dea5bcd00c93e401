"""Differential tests of `find_schema_error` against the official JSON Schema."""

import json
import random
import re
from collections import Counter

import pytest
from jsonschema import Draft202012Validator
from mcp_types import CLIENT_CAPABILITIES_META_KEY

from mcp_kit.lint.schema_validation import find_schema_error
from mcp_kit.protocol.methods import LEGACY_VERSION, METHODS, MODERN_VERSION
from tests.support.traces import DELETED, REQUEST_META, iter_json_paths, make_event, mutate_json

METHOD_BY_RESULT_TYPE = {
    "CallTool": "tools/call", "Complete": "completion/complete", "Discover": "server/discover",
    "GetPrompt": "prompts/get", "ListPrompts": "prompts/list", "ListResources": "resources/list",
    "ListResourceTemplates": "resources/templates/list", "ListTools": "tools/list",
    "ReadResource": "resources/read", "SubscriptionsListen": "subscriptions/listen",
}  # fmt: skip
CACHEABLE_RESULT_FIELDS = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
COMPLETE_RESULT_FIELDS = {"resultType": "complete"}


def embed_input_request(request):
    return "InputRequiredResult", {"resultType": "input_required", "inputRequests": {"a": request}}


def embed_params(type_name, method, params):
    payload = {"jsonrpc": "2.0"}
    if type_name.endswith("Request"):
        payload["id"] = 1
    return type_name, payload | {"method": method, "params": params}


def embed_input_responses(input_responses):
    return embed_params(
        "CallToolRequest",
        "tools/call",
        {"_meta": REQUEST_META, "name": "a", "inputResponses": input_responses},
    )


def embed_sampling_params(**params):
    return embed_input_request(
        {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1, **params}}
    )


def embed_example(type_name, example, schema):
    """Embed `example` in a message or a result, and return the type name and value of that."""
    if type_name.endswith("ResultResponse"):
        return type_name.removesuffix("Response"), example["result"]
    if type_name in ("CreateMessageRequest", "ElicitRequest", "ListRootsRequest"):
        return embed_input_request(example)
    if type_name in ("CreateMessageResult", "ElicitResult", "ListRootsResult"):
        return embed_input_responses({"a": example})
    if type_name.endswith("Error"):
        if "error" in example:
            return "JSONRPCErrorResponse", example
        return "JSONRPCErrorResponse", {"jsonrpc": "2.0", "id": 1, "error": example}
    if type_name.endswith(("Request", "Notification", "Result")):
        return type_name, example
    if type_name.endswith("Params"):
        message_type = re.sub(r"(Form|URL)?Params$", "", type_name)
        if type_name.startswith("Paginated"):
            message_type = "ListToolsRequest"
        method = schema["$defs"][message_type]["properties"]["method"]["const"]
        if METHODS[method].modern_senders == "embedded":
            return embed_input_request({"method": method, "params": example})
        return embed_params(message_type, method, example)
    if type_name.endswith("Schema"):
        form = {"message": "?", "requestedSchema": {"type": "object", "properties": {"a": example}}}
        return embed_input_request({"method": "elicitation/create", "params": form})
    return {
        "Tool": ("ListToolsResult", CACHEABLE_RESULT_FIELDS | {"tools": [example]}),
        "Resource": ("ListResourcesResult", CACHEABLE_RESULT_FIELDS | {"resources": [example]}),
        "TextResourceContents": (
            "ReadResourceResult",
            CACHEABLE_RESULT_FIELDS | {"contents": [example]},
        ),
        "BlobResourceContents": (
            "ReadResourceResult",
            CACHEABLE_RESULT_FIELDS | {"contents": [example]},
        ),
        "ServerCapabilities": (
            "DiscoverResult",
            CACHEABLE_RESULT_FIELDS | {"supportedVersions": [], "capabilities": example},
        ),
        "ClientCapabilities": embed_params(
            "DiscoverRequest",
            "server/discover",
            {"_meta": REQUEST_META | {CLIENT_CAPABILITIES_META_KEY: example}},
        ),
        "InputRequests": (
            "InputRequiredResult",
            {"resultType": "input_required", "inputRequests": example},
        ),
        "InputResponses": embed_input_responses(example),
        "Root": embed_input_responses({"a": {"roots": [example]}}),
        "ModelPreferences": embed_sampling_params(modelPreferences=example),
        "SamplingMessage": embed_sampling_params(messages=[example]),
        "ToolUseContent": embed_sampling_params(
            messages=[{"role": "assistant", "content": example}]
        ),
        "ToolResultContent": embed_sampling_params(messages=[{"role": "user", "content": example}]),
    }.get(type_name, ("CallToolResult", COMPLETE_RESULT_FIELDS | {"content": [example]}))


def validate_example(type_name, value, original_value, version):
    if type_name.endswith("Result"):
        method = METHOD_BY_RESULT_TYPE.get(type_name.removesuffix("Result"), "tools/call")
        return find_schema_error(make_event("server", {"id": 1, "result": value}), method, version)
    method = original_value.get("method", "")
    sender = "server"
    if method in METHODS and METHODS[method].get_senders(version) in ("client", "both"):
        sender = "client"
    return find_schema_error(make_event(sender, json.dumps(value)), method, version)


@pytest.fixture(scope="module")
def schemas(reference_directory):
    return {
        version: json.loads((reference_directory / "spec" / version / "schema.json").read_bytes())
        for version in (MODERN_VERSION, LEGACY_VERSION)
    }


@pytest.fixture(scope="module")
def examples(reference_directory, schemas):
    paths = sorted((reference_directory / "spec" / MODERN_VERSION / "examples").glob("*/*.json"))
    return [
        embed_example(path.parent.name, json.loads(path.read_bytes()), schemas[MODERN_VERSION])
        for path in paths
    ]


def is_known_difference(path, replacement, error_message):
    """Return whether `find_schema_error` may differ from the schema for this mutation."""
    # These fields select the type that applies, and other rules check them.
    if path[0] in ("id", "method", "resultType"):
        return True
    if path in (("jsonrpc",), ("error",)) and replacement == DELETED:
        return True
    # A form value may be a float in schema.ts, and the SDK's type allows null.
    return path[-2:-1] == ("content",) and replacement in (2.5, None) and not error_message


def test_find_schema_error_with_spec_examples_rejects_only_known_invalid_example(examples):
    assert len(examples) == 129
    errors = []
    for type_name, value in examples:
        error_message = validate_example(type_name, value, value, MODERN_VERSION)
        if error_message:
            errors.append((type_name, error_message))
    # One example omits the cache hints that the specification and ReadResourceResult require. As a
    # complete response it passes the schema only as an input-required result.
    assert errors == [("ReadResourceResult", "result.cacheScope is missing")]


@pytest.mark.parametrize("version", [MODERN_VERSION, LEGACY_VERSION])
def test_find_schema_error_with_mutated_examples_matches_schema(examples, schemas, version):
    random_generator = random.Random(2026)
    validity_counts = Counter()
    mismatches = []
    for type_name, value in examples:
        if type_name not in schemas[version]["$defs"]:
            continue
        schema_validator = Draft202012Validator(schemas[version] | {"$ref": f"#/$defs/{type_name}"})
        if not schema_validator.is_valid(value):
            continue
        for _ in range(30):
            path = random_generator.choice(list(iter_json_paths(value)))
            replacement = random_generator.choice(
                [DELETED, None, 7, -1, 2.5, 3.0, "x", True, [], [7], {}]
            )
            mutated_value = mutate_json(value, path, replacement)
            if path[0] == "jsonrpc" and replacement == DELETED:
                continue
            error_message = validate_example(type_name, mutated_value, value, version)
            is_valid = schema_validator.is_valid(mutated_value)
            validity_counts[is_valid] += 1
            if bool(error_message) == is_valid and not is_known_difference(
                path, replacement, error_message
            ):
                mismatches.append((type_name, ".".join(map(str, path)), replacement, error_message))
    assert mismatches == [], "\n".join(map(str, mismatches))
    assert min(validity_counts.values()) > 300
