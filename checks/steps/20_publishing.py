"""Step checks for lesson 20: entry points, compatible changes and registry packages."""

import hashlib
from collections.abc import Callable
from typing import Any

from mcp import Client
from mcp.server import MCPServer

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    create_random,
    format_call,
    format_value,
    step_check,
)


@step_check("20-format-entry-point")
def check_entry_point_syntax(format_entry_point: Callable[[str, str], Any]) -> None:
    cause = "Write the module's name, a colon, and the function's name with no parentheses."
    for path, function_name, expected in [
        ("src/postage/__main__.py", "main", "postage.__main__:main"),
        ("src/shop/commands/serve.py", "run", "shop.commands.serve:run"),
    ]:
        call_description = format_call("format_entry_point", path, function_name)
        assert_equal(call_description, format_entry_point(path, function_name), expected, cause)


@step_check("20-add-optional-parameter")
async def check_old_and_new_calls_succeed(server: MCPServer[Any]) -> None:
    old_cause = "An old client does not send `express`, so that parameter needs the default False."
    new_cause = "Add the parameter `express: bool`, and double the price when it is true."
    async with Client(server) as client:
        for weight_grams in (500, create_random("weight").randint(600, 5000)):
            price = 300 + weight_grams // 10
            for options, expected, cause in [
                ({}, price, old_cause),
                ({"express": False}, price, new_cause),
                ({"express": True}, 2 * price, new_cause),
            ]:
                arguments = {"weight_grams": weight_grams, **options}
                result = await client.call_tool("get_postage", arguments)
                call_description = format_call("get_postage", **arguments)
                if result.is_error:
                    raise CheckFailedError(call_description, str(expected), "a tool error", cause)
                assert_equal(
                    call_description, result.structured_content, {"result": expected}, cause
                )


@step_check("20-build-launch-command")
def check_command_pins_version(build_launch_command: Callable[[JsonObject], Any]) -> None:
    for identifier, version in [("postage", "0.1.0"), ("help-desk", "2.10.3")]:
        package = {"registryType": "pypi", "identifier": identifier, "version": version}
        command = build_launch_command(package)
        if command != ["uvx", f"{identifier}@{version}"]:  # uvx accepts both separators.
            cause = 'Return a list of two strings: "uvx", and the identifier with its version.'
            call_description = format_call("build_launch_command", package)
            assert_equal(call_description, command, ["uvx", f"{identifier}=={version}"], cause)


@step_check("20-describe-bundle")
def check_bundle_package_has_hash(describe_bundle: Callable[[str, bytes], Any]) -> None:
    for name in ("postage", "shop"):
        url = f"https://github.com/example/{name}/releases/download/v1/{name}.mcpb"
        content = create_random(name).randbytes(4)
        call_description = format_call("describe_bundle", url, content)
        package = describe_bundle(url, content)
        if not isinstance(package, dict):
            raise CheckFailedError(
                call_description, "a dict", format_value(package), "Return a dict."
            )
        for key, expected, cause in [
            ("registryType", "mcpb", "The registry type of a bundle is mcpb."),
            ("identifier", url, "The identifier of a bundle is its download URL."),
            (
                "fileSha256",
                hashlib.sha256(content).hexdigest(),
                "Hash `content`, and call `hexdigest()`.",
            ),
            ("transport", {"type": "stdio"}, "The transport is a dict with the key `type`."),
        ]:
            assert_equal(f"{call_description}, the key {key}", package.get(key), expected, cause)
