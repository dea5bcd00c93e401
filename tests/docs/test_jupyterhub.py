"""docs/jupyterhub.md, with real system users, in a namespace whose changes are discarded."""

import os
import secrets
import shutil
import subprocess
import textwrap
from pathlib import Path

import httpx2
import pytest

from benchmarks.hub import Learner, find_free_port_range
from tests.support.docs import (
    copy_repository,
    create_clean_environment,
    read_code_blocks,
    run_until_output,
    slow,
)
from tests.support.system import require_dependency

PAGE_PATH = "docs/jupyterhub.md"
UNSHARE_COMMAND = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Writes to these directories are stored in a tmpfs overlay, which is discarded with the namespace.
OVERLAY_SETUP_SCRIPT = """
mount -t tmpfs scratch /mnt
for directory in etc home opt srv usr var; do
    mkdir -p /mnt/$directory/upper /mnt/$directory/work
    mount -t overlay scratch -o lowerdir=/$directory,upperdir=/mnt/$directory/upper,workdir=/mnt/$directory/work /$directory
done
passwd() { echo "$1:$PASSWORD" | chpasswd; }
useradd unlisted && passwd unlisted
"""


@slow
def test_hub_with_system_users_serves_and_isolates_them(tmp_path):
    if os.geteuid() or subprocess.call([*UNSHARE_COMMAND, "true"]):
        pytest.skip("needs root, and permission to create a namespace")
    require_dependency(
        shutil.which("npm", path=f"/usr/local/bin:{os.defpath}"), "the system has no npm"
    )
    setup_script, benchmark_script = read_code_blocks(PAGE_PATH, "sh")
    add_user_command = next(line for line in setup_script.splitlines() if "NAME" in line)
    port = find_free_port_range()
    password = secrets.token_hex()
    learner = Learner(1, Path("/home"), port)
    other_learner = Learner(2, Path("/home"), port)
    unlisted_user = Learner(3, Path("/home"), port)
    add_user_commands = [
        add_user_command.replace("NAME", user.name) for user in (learner, other_learner)
    ]
    setup_script = setup_script.replace(add_user_command, "\n".join(add_user_commands))
    setup_script = setup_script.replace("=INSTRUCTOR", f"={other_learner.name}")
    *install_commands, serve_command = setup_script.splitlines()
    script = "\n".join(
        [
            OVERLAY_SETUP_SCRIPT,
            *install_commands,
            benchmark_script.replace("20", "2"),
            serve_command,
        ]
    )
    env = create_clean_environment(tmp_path) | {
        "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    }
    env |= {"MCP_KIT_HUB_PORT": str(port), "PASSWORD": password}
    ready_pattern = "(?s)No failure and no isolation violation.*JupyterHub is now running"
    with run_until_output(
        script, ready_pattern, copy_repository(tmp_path / "clone"), env, UNSHARE_COMMAND
    ):
        unlisted_user.name = "unlisted"
        for user, submitted_password in [(unlisted_user, password), (learner, "wrong")]:
            with pytest.raises(httpx2.HTTPStatusError, match=r"40[13]"):
                user.log_in(submitted_password)
        other_learner.log_in(password)
        learner.log_in(password)
        with learner.open_lesson() as kernel:
            learner.run_lesson(kernel)
            learner.check_exercise(kernel)
            print_user_code = "import os, pwd; print(pwd.getpwuid(os.geteuid()).pw_name)"
            assert kernel.run_cell(print_user_code).strip() == learner.name
            with pytest.raises(AssertionError, match="PermissionError"):
                kernel.run_cell(f"os.listdir('{other_learner.workspace.root}')")
            with pytest.raises(AssertionError, match="PermissionError"):
                kernel.run_cell("os.listdir('/var/lib/mcp-class')")
            assert f"as {learner.name}." in kernel.run_cell("print(kit.join_class())")
        dashboard_path = "/services/mcp-class/dashboard"
        assert learner.http_client.get(dashboard_path).status_code == 403
        other_learner.http_client.get(dashboard_path).raise_for_status()
        assert learner.name in other_learner.http_client.get(f"{dashboard_path}.json").text
    assert not Path("/home", learner.name).exists()


def test_helm_command_creates_workspace_and_starts_server(tmp_path):
    shell = require_dependency(shutil.which("sh"), "there is no POSIX shell")
    [values] = read_code_blocks(PAGE_PATH, "yaml")
    command_lines = textwrap.dedent(values.partition("cmd:\n")[2]).splitlines()
    arguments = [line.removeprefix("- ") for line in command_lines[1:]]
    stub_path = tmp_path / "jupyterhub-singleuser"
    stub_path.write_text('#!/bin/sh\necho "started $@"')
    stub_path.chmod(0o700)
    env = os.environ | {
        "HOME": str(tmp_path),
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
    }
    output = subprocess.check_output([shell, *arguments, "--port=1"], env=env, text=True)
    assert output.endswith("started --port=1\n")
    assert (tmp_path / values.partition("/lab/tree/")[2].split()[0]).is_file()
