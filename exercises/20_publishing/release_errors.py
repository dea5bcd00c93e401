"""Repair `find_release_errors`, which accepts releases that are wrong.

A published version cannot be changed, so this function checks a release first. `entry` is the
content of `server.json`, and `project` is the `[project]` table of `pyproject.toml`. `readme` is
the text of `README.md`, and `published_versions` lists the versions that the registry already has.
Return a set with each code that applies:

- "description": The entry's `description` is empty or has more than 100 characters, as `len` counts
  them.
- "version": The entry's `version` equals an item of `published_versions`. A lower, unpublished
  version is not an error.
- "package": The entry's `packages` list has no matching package. A package matches if its
  `registryType` is `"pypi"`, its `identifier` equals `project["name"]`, and its `version` equals
  `project["version"]`. The list may also contain other packages.
- "ownership": The README has no valid ownership marker. A valid marker is `"mcp-name: "` followed
  by the entry's `name`. Directly after the name, there must be whitespace (as `str.isspace` defines
  it), `<`, `-->` or the end of the text.

Compare all text exactly, and do not modify the arguments. The `packages` key can be absent from the
entry, and the `version` key can be absent from a package.

You can assume the following:

- The other keys that you need are always present.
- No value is null.
- The entry and the project each have a nonempty `name` and a nonempty `version`.

To check your answer, run its notebook cell, or call kit.check("release_errors").
"""


def find_release_errors(entry, project, readme, published_versions):
    if len(entry["description"]) > 100:
        return {"description"}
    if published_versions and entry["version"] == published_versions[-1]:
        return {"version"}
    if entry["packages"][0]["identifier"] != project["name"]:
        return {"package"}
    if entry["name"] not in readme:
        return {"ownership"}
    return set()
