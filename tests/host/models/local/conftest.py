"""Fixtures for the local model's tests, which use a minimal release and no network."""

import pytest

from tests.support.local_model import install_model, serve_minimal_release


@pytest.fixture
def model_directory(tmp_path):
    return tmp_path / "my models é"


@pytest.fixture
def hub(monkeypatch, model_directory):
    with serve_minimal_release(monkeypatch, model_directory) as hub:
        yield hub


@pytest.fixture
def model_path(hub):
    return install_model()
