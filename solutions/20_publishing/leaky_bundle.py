"""Pack a project as an MCPB bundle, without its hidden files."""

import hashlib
import json
import zipfile


def is_excluded(relative_path):
    return any(part.startswith(".") or part == "__pycache__" for part in relative_path.parts)


def pack_bundle(project_directory, bundle_path):
    # One argument may be relative and the other absolute.
    project_directory = project_directory.resolve()
    bundle_path = bundle_path.resolve()
    paths_by_name = {}
    for path in project_directory.rglob("*"):
        relative_path = path.relative_to(project_directory)
        if path.is_file() and path != bundle_path and not is_excluded(relative_path):
            paths_by_name[relative_path.as_posix()] = path

    manifest = json.loads((project_directory / "manifest.json").read_bytes())
    entry_point = manifest["server"]["entry_point"]
    if entry_point not in paths_by_name:
        raise ValueError(f"The entry point {entry_point} is not in the bundle.")

    with zipfile.ZipFile(bundle_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in paths_by_name.items():
            archive.write(path, name)
    # The archive is complete only after it is closed.
    return hashlib.sha256(bundle_path.read_bytes()).hexdigest()
