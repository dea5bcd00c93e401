"""`kit.LocalModel` on the real llama.cpp runtime, with a minimal model of random weights."""

import subprocess
import sys

import httpx2
import psutil
import pytest

import mcp_kit as kit
from mcp_kit.host.models.local import model_files, resources, runtime, server_main
from tests.support.kernel import Kernel
from tests.support.system import find_free_port, has_process_exited
from tests.support.waiting import wait_until

MESSAGES = [{"role": "user", "content": "Hello"}]
NOTEBOOK_CODE = """
%load_ext mcp_kit
import io, logging
import mcp_kit as kit
from mcp.server import MCPServer
MCPServer("test")
log = io.StringIO()
logging.getLogger().addHandler(logging.StreamHandler(log))
kit.LocalModel().client.models.list()
assert log.getvalue() == "", log.getvalue()
"""


@pytest.fixture
def model(model_path):
    with kit.LocalModel(context_size=512) as model:
        model.request_options["max_tokens"] = 3
        yield model


def find_server_processes(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    running_children = [child for child in children if not has_process_exited(child.pid)]
    return [child for child in running_children if server_main.__file__ in child.cmdline()]


@pytest.mark.anyio
async def test_clients_with_proxy_configured_connect_to_server_directly(model_path, monkeypatch):
    monkeypatch.delenv("NO_PROXY")
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{find_free_port()}")
    with kit.LocalModel() as model:
        request = {"model": model.name, "messages": MESSAGES, "max_tokens": 3}
        completion = model.client.chat.completions.create(**request)
        async_completion = await model.async_client.chat.completions.create(**request)
    assert completion.usage.completion_tokens == 3
    assert completion.choices[0].message == async_completion.choices[0].message
    assert completion.model == model.name


def test_reply_in_notebook_with_server_object_logs_no_request(model_path, tmp_path):
    kernel = Kernel(tmp_path)
    try:
        kernel.run_successfully(NOTEBOOK_CODE)
    finally:
        kernel.close()


def test_server_listens_on_loopback_and_requires_key(model):
    [process] = find_server_processes()
    listeners = [entry for entry in process.net_connections() if entry.status == "LISTEN"]
    assert [listener.laddr.ip for listener in listeners] == ["127.0.0.1"]
    assert model.client.api_key not in str([process.cmdline(), process.environ(), model])
    response = httpx2.post(
        f"{model.client.base_url}chat/completions",
        json={"messages": MESSAGES},
        headers={"Origin": "https://page.example"},
        trust_env=False,
    )
    assert response.status_code == 401
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize(("user_policy", "expected"), [(None, "PASSIVE"), ("ACTIVE", "ACTIVE")])
def test_server_wait_policy_is_passive_unless_user_sets_it(
    model_path, monkeypatch, user_policy, expected
):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    if user_policy:
        monkeypatch.setenv("OMP_WAIT_POLICY", user_policy)
    with kit.LocalModel(context_size=512):
        [process] = find_server_processes()
        assert process.environ()["OMP_WAIT_POLICY"] == expected


def test_server_parent_killed_exits(model_path):
    code = "import mcp_kit as kit; kit.LocalModel(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        parent.stdout.readline()
        server_processes = find_server_processes(parent.pid)
        parent.kill()
    assert server_processes
    wait_until(lambda: all(has_process_exited(process.pid) for process in server_processes))


def test_constructor_equal_arguments_share_server_until_closed(model):
    other_model = kit.LocalModel(context_size=512)
    assert len(find_server_processes()) == 1
    other_model.close()
    assert find_server_processes() == []
    with pytest.raises(kit.ModelError, match="was closed"):
        model.generate_reply(MESSAGES, [])


def test_reply_server_killed_names_memory_and_new_instance_restarts(model):
    [process] = find_server_processes()
    process.kill()
    with pytest.raises(kit.ModelError, match="insufficient memory"):
        model.generate_reply(MESSAGES, [])
    with kit.LocalModel(context_size=512) as new_model:
        assert new_model.client.models.list().data


def test_ask_full_context_names_limit_and_model_stays_usable(model):
    with kit.Host({}, model) as host, pytest.raises(kit.ModelError) as error:
        _ = host.ask("x" * 600).answer
    assert "context is full" in str(error.value) and "context_size=512" in str(error.value)
    assert model.generate_reply(MESSAGES, []).usage.output_tokens == 3


def test_constructor_changed_byte_reports_corrupt_file(model_path):
    content = bytearray(model_path.read_bytes())
    content[-1] ^= 1
    model_path.write_bytes(content)
    with pytest.raises(kit.FileFormatError, match=r"is corrupt.*mcp-kit model download"):
        kit.LocalModel()


def test_constructor_truncated_file_without_checksum_reports_runtime_detail(model_path):
    own_path = model_path.with_name("own.gguf")
    own_path.write_bytes(model_path.read_bytes()[:-1000])
    with pytest.raises(kit.ModelError, match=r"may be incomplete.*not within the file bounds"):
        kit.LocalModel(own_path)
    assert find_server_processes() == []


def test_constructor_container_memory_limit_refuses_with_sizes(model_path, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("500000000\n")
    (tmp_path / "memory.stat").write_text("anon 400000000\nfile 90000000\n")
    monkeypatch.setattr(resources, "CGROUP_DIRECTORY", tmp_path)
    with pytest.raises(kit.ModelError, match=r"needs about \d+ MB of memory.*100 MB is available"):
        kit.LocalModel()


@pytest.mark.parametrize(("quota", "expected"), [("50000", 1), ("200000", 2), ("max", 4)])
def test_default_thread_count_cpu_quota_limits_threads(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr(resources, "CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64)
    assert resources.get_default_thread_count() == expected


def test_constructor_nothing_downloaded_names_button_and_uses_no_network(hub):
    with pytest.raises(kit.NotFoundError, match=r"kit\.download_model\(\)"):
        kit.LocalModel()
    assert hub.requests == []


def test_constructor_missing_runtime_names_command(model_path, monkeypatch):
    monkeypatch.setitem(runtime.REQUIREMENTS, "absent_module", "absent-module")
    with pytest.raises(kit.ModelError, match=r"runtime is not installed.*mcp-kit model download"):
        kit.LocalModel()


@pytest.mark.parametrize(
    "options", [{"context_size": 0}, {"context_size": "4096"}, {"thread_count": True}, {"path": 3}]
)
def test_constructor_invalid_argument_names_parameter(options):
    with pytest.raises(kit.InvalidArgumentError, match=f"{next(iter(options))}="):
        kit.LocalModel(**options)


def test_find_model_file_directory_needs_exactly_one_candidate(tmp_path):
    with pytest.raises(kit.NotFoundError, match=r"no \.gguf file"):
        model_files.find_model_file(tmp_path)
    for name in ("._a.gguf", "a.GGUF"):
        (tmp_path / name).touch()
    assert model_files.find_model_file(tmp_path) == tmp_path / "a.GGUF"
    (tmp_path / "b.gguf").touch()
    with pytest.raises(kit.InvalidArgumentError, match=r"a\.GGUF, b\.gguf"):
        model_files.find_model_file(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_verify_model_file_checksum_saved_on_windows_is_accepted(tmp_path, encoding):
    path = tmp_path / "own.gguf"
    path.write_bytes(b"GGUF")
    checksum_path = model_files.get_checksum_path(path)
    checksum_path.write_text(f"\r\n{model_files.compute_sha256(path).upper()}\r\n", encoding)
    model_files.verify_model_file(path)
    checksum_path.write_text("no digest", encoding)
    with pytest.raises(kit.FileFormatError, match="contains no SHA-256"):
        model_files.verify_model_file(path)
