"""A class server in a child process, and helpers that inspect it as the instructor."""

import csv
import io
import re
import secrets
import subprocess

import httpx2

from mcp_kit.learner import progress_store
from mcp_kit.learner.live_class.outbox import Outbox
from tests.support.cli import KIT_COMMAND
from tests.support.system import find_free_port


class ClassServer:
    """`mcp-kit class serve` on loopback, which can be killed and restarted on the same port.

    Args:
        database_path: The class's database.
        port: The port. The default is a free one.

    Attributes:
        url: The base URL.
        client: An HTTP client that has the instructor's token, after `start`.
    """

    def __init__(self, database_path, port=None):
        self.database_path = database_path
        self.port = port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception_info):
        self.kill()
        self.client.close()

    def start(self):
        """Start the process, and read the token and the join code that it prints."""
        options = ["--port", str(self.port), "--database", str(self.database_path)]
        self.process = subprocess.Popen(
            [*KIT_COMMAND, "class", "serve", *options], stdout=subprocess.PIPE, text=True
        )
        self.output = "".join(self.process.stdout.readline() for _ in range(4))
        self.dashboard_url, self.token = re.search(r"(http\S+token=(\S+))", self.output).groups()
        self.code = re.search(r'code="(.+?)"', self.output)[1]
        self.client.headers["Authorization"] = f"Bearer {self.token}"

    def kill(self):
        """Terminate the process with SIGKILL."""
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def read_csv(self, name):
        """Download the CSV file `name`, as a list of dictionaries."""
        content = self.client.get(f"/{name}").raise_for_status().content
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))

    def read_dashboard(self):
        """Return a full update of the dashboard."""
        return self.client.get("/dashboard.json").raise_for_status().json()

    def post_action(self, action, learner_id):
        """Send the request of a dashboard button, "resolve" or "remove"."""
        headers = {"X-Requested-With": "test"}
        self.client.post(f"/{action}?learner={learner_id}", headers=headers).raise_for_status()

    def post_as_learner(self, route, body, token=""):
        """Call a route of the learners' API, with `token` instead of the instructor's."""
        headers = {"Authorization": f"Bearer {token or 'none'}"}
        return self.client.post(f"/api/v1/{route}", json=body, headers=headers)

    def add_learner(self, name):
        """Join with no workspace, and return the learner's token."""
        token = secrets.token_urlsafe(32)
        body = {"course_id": "mcp", "token": token, "name": name}
        body["credential"] = self.code.replace("-", "")
        self.post_as_learner("join", body).raise_for_status()
        return token

    def send_changes(self, token, *changes, age_seconds=0):
        """Send each dictionary in `changes` as a new event, and return the response."""
        events = [
            {"id": secrets.token_hex(), "created_at": 1000 - age_seconds, "change": change}
            for change in changes
        ]
        return self.post_as_learner("events", {"sent_at": 1000, "events": events}, token)


def get_outbox(workspace):
    return Outbox(progress_store.get_outbox_path(workspace))


def record_attempt(workspace, slug="first_tool", failing="The tool is listed"):
    """Save a result as `kit.check` does, without starting the grader. `failing=""` passes."""
    with progress_store.update_progress(workspace) as progress:
        record = progress.get_exercise_progress(workspace.course.get_exercise(slug))
        record.checks += 1
        record.passed = not failing
        record.failing = failing
