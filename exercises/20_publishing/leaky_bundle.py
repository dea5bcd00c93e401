"""Repair `pack_bundle`. No host can install its bundles, and they contain the author's secrets.

Write a zip archive of `project_directory` to `bundle_path`. Each argument is an absolute or a
relative `Path`.

- Replace any existing file at `bundle_path`, and change no other file.
- Store each file of the project under its path relative to `project_directory`, so that
  `manifest.json` is at the root of the archive.
- Omit a file if any part of that relative path starts with a dot or is `__pycache__`.
- Omit the bundle itself. `bundle_path` may be inside the project.
- Read `manifest.json` as UTF-8. Some systems have another default encoding.
- The `server.entry_point` of `manifest.json` must exactly equal one of the stored paths. Otherwise,
  raise a `ValueError`, and do not create or change `bundle_path`. The error's message contains the
  entry point, or the `repr` of the entry point.
- Return the SHA-256 hash of the finished bundle, in lowercase hexadecimal digits.
- Write either directly to `bundle_path` or to a temporary file first. No temporary file may remain
  after the call. The system's temporary directory may be on another file system than `bundle_path`.

You can assume the following:

- `manifest.json` is valid UTF-8 JSON with an entry point, and has no byte order mark.
- The directory of `bundle_path` exists.
- A project has at most 150 files of up to 2 MB each.
- No file name or directory name contains a backslash.
- There are no symbolic or hard links. Every file is a readable regular file, with a valid Unicode
  name and a modification time that the zip format supports (1980 to 2107).
- No existing file has the name that you choose for a temporary file.

The checks run your code only on the current operating system, so they do not grade whether it works
on others. On Windows, `str(path)` has backslashes, `rename` fails if its target exists, and an open
file cannot be moved or deleted.

To check your answer, run its notebook cell, or call kit.check("leaky_bundle").
"""

import hashlib
import json
import zipfile


def pack_bundle(project_directory, bundle_path):
    with zipfile.ZipFile(bundle_path, "w") as archive:
        for path in project_directory.rglob("*"):
            if path.is_file() and path != bundle_path:
                archive.write(path, path.relative_to(project_directory.parent))
        return hashlib.sha256(bundle_path.read_bytes()).hexdigest()
