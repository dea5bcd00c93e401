"""Builders for the files that an instructor collects, in the format of release 0.1.0."""

import csv
import json
import zipfile

from mcp_kit.course import load_builtin_course
from mcp_kit.learner import progress_store


def read_solution(slug):
    return load_builtin_course().get_exercise(slug).solution


def write_export(path, name="", sources=None, extra_files=None, day=1, quiz=None):
    """Write an export that records one passing check for each source in `sources`."""
    exercise_records = {}
    files = dict(extra_files or {})
    for slug, source in (sources or {}).items():
        exercise_records[slug] = {
            "checks": 1,
            "passed": True,
            "digest": progress_store.compute_source_digest(source.encode()),
        }
        files[load_builtin_course().get_exercise(slug).workspace_name] = source
    progress = {"version": 1, "exercises": exercise_records, "quiz": quiz or {}}
    fields = {"format": "mcp-kit-export", "version": 1, "name": name, "ledger": {}}
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        entry = zipfile.ZipInfo("mcp-kit-export.json", (2027, 1, day, 12, 0, 0))
        archive.writestr(entry, json.dumps(fields | {"progress": progress}))
        for file_name, content in files.items():
            archive.writestr(file_name, content)
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
