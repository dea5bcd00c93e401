"""Runs each documented installation procedure verbatim, on a Python with no packages."""

import re
import shutil
import subprocess

import httpx2
import pytest

import mcp_kit as kit
from tests.support.docs import (
    copy_repository,
    create_clean_environment,
    read_code_blocks,
    run_until_output,
    slow,
)
from tests.support.system import ROOT, find_free_port

pytestmark = slow
CREATE_VENV_SCRIPT = "python -m venv .venv; . .venv/bin/activate\n"
JUPYTERLAB_URL_PATTERN = r"(http://127\.0\.0\.1:\d+)(/lab/tree/\S+)\?token=(\w+)"


def assert_script_opens_course(script, working_directory, env):
    with run_until_output(
        script,
        JUPYTERLAB_URL_PATTERN,
        working_directory,
        env | {"JUPYTER_PORT": str(find_free_port())},
    ) as match:
        origin, url_path, token = match.groups()
        assert url_path == "/lab/tree/notebooks/00_start_here.ipynb"
        with httpx2.Client(
            base_url=origin, params={"token": token}, trust_env=False
        ) as http_client:
            lesson = http_client.get(
                "/api/contents/notebooks/00_start_here.ipynb", timeout=60
            ).json()
        assert lesson["content"]["cells"][0]["source"].startswith("# 00")
    assert (working_directory / "my-course" / "exercises").is_dir()


def test_readme_command_opens_course(tmp_path):
    start_command, test_command = read_code_blocks("README.md", "console")[0].splitlines()
    assert test_command.partition("#")[0].strip() in (ROOT / ".ci" / "run").read_text().splitlines()
    assert_script_opens_course(
        start_command, copy_repository(tmp_path / "clone"), create_clean_environment(tmp_path)
    )


def test_offline_install_from_wheels_opens_course(tmp_path):
    download_script, install_script = read_code_blocks("docs/teaching.md", "console")
    clone_directory = copy_repository(tmp_path / "clone")
    env = create_clean_environment(tmp_path)
    subprocess.run(["bash", "-ec", download_script], cwd=clone_directory, env=env, check=True)
    offline_directory = tmp_path / "offline"
    offline_directory.mkdir()
    shutil.move(clone_directory / "wheels", offline_directory)
    shutil.rmtree(clone_directory)
    offline_env = {name: value for name, value in env.items() if not name.startswith("PIP_")}
    offline_env["PIP_CONFIG_FILE"] = "/dev/null"
    assert_script_opens_course(CREATE_VENV_SCRIPT + install_script, offline_directory, offline_env)


def test_conda_install_opens_course(tmp_path):
    conda = shutil.which("conda")
    if not conda:
        pytest.skip("conda is not installed")
    row = re.search(r"\| A clone and conda \| (.*?) \|", (ROOT / "docs/install.md").read_text())
    create_command, environment_name, start_command = re.findall("`(.*?)`", row[1])
    script = f'eval "$({conda} shell.bash hook)"\n{create_command}\nconda activate {environment_name}\n{start_command}'
    env = create_clean_environment(tmp_path) | {
        "CONDA_ENVS_PATH": str(tmp_path / "envs"),
        "CONDA_REGISTER_ENVS": "false",
    }
    assert_script_opens_course(script, copy_repository(tmp_path / "clone"), env)


def test_deploy_readme_commands_start_server(tmp_path):
    [block] = read_code_blocks("deploy/server/README.md", "sh")
    *setup_commands, serve_command = block.splitlines()
    script = "\n".join(
        [CREATE_VENV_SCRIPT, *setup_commands, 'echo "token $MCP_TOKEN"', serve_command]
    )
    server_directory = shutil.copytree(ROOT / "deploy" / "server", tmp_path / "server")
    env = create_clean_environment(tmp_path) | {"PORT": str(find_free_port())}
    with run_until_output(
        script, r"(?s)token (\S+).*running on (\S+)", server_directory, env
    ) as match:
        headers = {"Authorization": f"Bearer {match[1]}"}
        with kit.connect(f"{match[2]}/mcp", headers=headers) as connection:
            assert [tool.name for tool in connection.list_tools().tools] == ["countdown"]
