"""JupyterHub for a class on one Linux machine. docs/jupyterhub.md describes how to run it.

Learners run arbitrary code, so each has a separate system account.
"""

import os
import sys
from pathlib import Path

c = get_config()  # type: ignore[name-defined]  # noqa: F821

# The hub listens on loopback, behind an HTTPS reverse proxy. The next three ports are internal.
HUB_PORT = int(os.environ.get("MCP_KIT_HUB_PORT", "8000"))
c.JupyterHub.bind_url = f"http://127.0.0.1:{HUB_PORT}"
c.JupyterHub.hub_bind_url = f"http://127.0.0.1:{HUB_PORT + 1}"
c.ConfigurableHTTPProxy.api_url = f"http://127.0.0.1:{HUB_PORT + 2}"

# Members of this group log in with their system password. No user is an administrator.
c.JupyterHub.authenticator_class = "pam"
c.PAMAuthenticator.allowed_groups = {"mcp-learners"}

# The spawner runs this script as the learner, so root never follows a learner's symbolic link.
# The server starts even if the update fails, so that a learner with a full disk can delete files.
SPAWN_SCRIPT = """
umask 077
mkdir -p "$HOME/my-course" && cd "$HOME/my-course" || exit
mcp-kit init . >/dev/null && mcp-kit update
export JUPYTER_RUNTIME_DIR="$HOME/.kernels"  # A Unix socket's path is limited to 107 bytes.
exec jupyterhub-singleuser "$@"
"""
c.JupyterHub.spawner_class = "localprocess"
c.Spawner.cmd = ["/bin/sh", "-c", SPAWN_SCRIPT, "start-course"]
c.Spawner.environment = {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", os.defpath])
}
c.Spawner.notebook_dir = "~/my-course"
c.Spawner.default_url = "/lab/tree/notebooks/00_start_here.ipynb"
c.Spawner.disable_user_config = True
c.Spawner.http_timeout = 300  # Spawning is slow when a whole class logs in at once.
c.Spawner.args = [
    # Over TCP, any user of the machine could subscribe to another's kernel output.
    "--KernelManager.transport=ipc",
    # Each lesson leaves a kernel running. Cull those that are disconnected and idle for an hour.
    "--MappingKernelManager.cull_idle_timeout=3600",
    "--LabApp.extension_manager=readonly",
]

# The live class runs if MCP_KIT_INSTRUCTORS lists the users who may open its dashboard.
INSTRUCTOR_NAMES = os.environ.get("MCP_KIT_INSTRUCTORS", "").replace(",", " ").split()
ACCESS_SCOPE = "access:services!service=mcp-class"
INSTRUCTOR_SCOPE = "custom:mcp-class:teach"
CLASS_SERVICE = {
    "name": "mcp-class",
    "command": [sys.executable, "-P", "-m", "mcp_kit", "class", "serve", "--jupyterhub"],
    "url": f"http://127.0.0.1:{HUB_PORT + 3}",
    "user": "mcp-class",  # The only system user that can read the class's file.
    "cwd": "/var/lib/mcp-class",
    "oauth_client_allowed_scopes": [INSTRUCTOR_SCOPE],
    "oauth_no_confirm": True,
}
if INSTRUCTOR_NAMES:
    c.JupyterHub.services = [CLASS_SERVICE]
    c.JupyterHub.custom_scopes = {INSTRUCTOR_SCOPE: {"description": "Open the class's dashboard"}}
    c.JupyterHub.load_roles = [
        {"name": "user", "scopes": ["self", ACCESS_SCOPE]},
        {"name": "instructor", "scopes": [INSTRUCTOR_SCOPE], "users": INSTRUCTOR_NAMES},
    ]
    # `kit.join_class()` identifies a learner by the API token of their server.
    c.Spawner.server_token_scopes = ["users:activity!user", "access:servers!server", ACCESS_SCOPE]
    c.Spawner.environment["MCP_KIT_CLASS_URL"] = f"http://127.0.0.1:{HUB_PORT}/services/mcp-class"
