"""Fixtures for the tests of the live class."""

import pytest

from tests.support.live_class import ClassServer


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with ClassServer(tmp_path_factory.mktemp("class") / "class.sqlite") as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A class with no learners. The module shares its process."""
    for row in shared_server.read_dashboard()["rows"]:
        shared_server.post_action("remove", row["id"])
    return shared_server
