"""Install the third-party servers and tools against which tests/peers tests the kit.

They are installed in MCP_KIT_PEERS, by default ~/.cache/mcp-kit-peers. micromamba installs Node 24
from conda-forge, unless that version or a later one is on the PATH.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PEERS_DIRECTORY = Path(os.environ.get("MCP_KIT_PEERS") or Path.home() / ".cache" / "mcp-kit-peers")
NODE_PACKAGES = [
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/inspector@2.19.0",
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/server-basic-vanillajs@2.0.3",
    "@anthropic-ai/mcpb@2.1.2",
    "@modelcontextprotocol/ext-tasks@0.2.3",
    "axe-core@4",
    "oidc-provider@9.17.0",
    "configurable-http-proxy@5",
]
PYTHON_PACKAGES_BY_ENVIRONMENT = {
    "modern": ["fastmcp==4.2.*", "mcp-server-time", "uv"],
    "legacy": ["mcp==1.30.0"],
    "git": ["mcp-server-git==2026.10.19"],
    "sqlite": ["mcp-server-sqlite==2025.4.25", "mcp==1.30.0"],
}


def install_node_packages() -> None:
    """Install or link Node, then install NODE_PACKAGES."""
    node_path = shutil.which("node")
    if node_path and subprocess.check_output([node_path, "--version"], text=True) >= "v24":
        (PEERS_DIRECTORY / "node").mkdir()
        (PEERS_DIRECTORY / "node" / "bin").symlink_to(Path(node_path).parent)
    else:
        create_command = ["micromamba", "create", "-y", "-q", "-p", str(PEERS_DIRECTORY / "node")]
        subprocess.run([*create_command, "-c", "conda-forge", "nodejs=24"], check=True)
    environment = {
        **os.environ,
        "PATH": f"{PEERS_DIRECTORY / 'node' / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    npm_command = [
        "npm",
        "install",
        "--prefix",
        str(PEERS_DIRECTORY),
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
    ]
    subprocess.run([*npm_command, "--loglevel=error", *NODE_PACKAGES], check=True, env=environment)


def install_python_packages(name: str) -> None:
    """Create a virtual environment and install its packages.

    Args:
        name: A key of PYTHON_PACKAGES_BY_ENVIRONMENT, and the name of the environment's directory.
    """
    venv.create(PEERS_DIRECTORY / name, with_pip=True, symlinks=True)
    pip_command = [
        str(PEERS_DIRECTORY / name / "bin" / "python"),
        "-m",
        "pip",
        "install",
        "--quiet",
    ]
    subprocess.run([*pip_command, *PYTHON_PACKAGES_BY_ENVIRONMENT[name]], check=True)


def main() -> None:
    """Install every peer, unless the same package lists are already installed."""
    checksum_path = PEERS_DIRECTORY / "installed.txt"
    package_lists = repr([NODE_PACKAGES, PYTHON_PACKAGES_BY_ENVIRONMENT])
    expected_checksum = hashlib.sha256(package_lists.encode()).hexdigest()
    if checksum_path.exists() and checksum_path.read_text() == expected_checksum:
        return
    for name in ("node", "node_modules", *PYTHON_PACKAGES_BY_ENVIRONMENT):
        shutil.rmtree(PEERS_DIRECTORY / name, ignore_errors=True)
    PEERS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(install_node_packages)]
        for name in PYTHON_PACKAGES_BY_ENVIRONMENT:
            futures.append(pool.submit(install_python_packages, name))
        for future in futures:
            future.result()
    checksum_path.write_text(expected_checksum)


if __name__ == "__main__":
    if sys.platform == "win32":
        sys.exit("The peers can be installed only on Linux and macOS.")
    main()
