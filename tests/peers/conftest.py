"""Fixtures that launch the third-party programs that scripts/install_peers.py installs."""

import os

import pytest
from mcp import StdioServerParameters

FASTMCP_SOURCE = """
from fastmcp import FastMCP
server = FastMCP("fast")
@server.tool
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
@server.resource("data://{name}")
def read_data(name: str) -> str:
    return name
server.run(show_banner=False)
"""
SDK1_SOURCE = (
    FASTMCP_SOURCE.replace("from fastmcp", "from mcp.server.fastmcp")
    .replace("tool\n", "tool()\n")
    .replace("show_banner=False", "")
)


@pytest.fixture(scope="session")
def node_command(peers_directory):
    """A function that builds the command of an installed Node program."""

    def build_command(program_name):
        return [
            str(peers_directory / "node" / "bin" / "node"),
            str(peers_directory / "node_modules" / ".bin" / program_name),
        ]

    return build_command


@pytest.fixture(scope="session")
def node_env(peers_directory, tmp_path_factory):
    """Environment variables with the installed Node on PATH and an empty home directory."""
    path = f"{peers_directory / 'node' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(tmp_path_factory.mktemp("home"))}


@pytest.fixture
def third_party_server(peers_directory, node_command, tmp_path):
    """A function that builds the launch parameters of a third-party server."""

    def build_parameters(name):
        environment_name = "legacy" if name == "mcp 1.30" else "modern"
        python = str(peers_directory / environment_name / "bin" / "python")
        commands = {
            "everything": [*node_command("mcp-server-everything"), "stdio"],
            "filesystem": [*node_command("mcp-server-filesystem"), str(tmp_path)],
            "time": [python, "-m", "mcp_server_time", "--local-timezone=UTC"],
            "fastmcp": [python, "-c", FASTMCP_SOURCE],
            "mcp 1.30": [python, "-c", SDK1_SOURCE],
        }
        command, *arguments = commands[name]
        return StdioServerParameters(
            command=command, args=arguments, env={"FASTMCP_CHECK_FOR_UPDATES": "off"}
        )

    return build_parameters
