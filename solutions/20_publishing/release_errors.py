"""Find the errors in a release's metadata before it is published."""

import re


def is_project_package(package, project):
    return (
        package["registryType"] == "pypi"
        and package["identifier"] == project["name"]
        and package.get("version") == project["version"]
    )


def find_release_errors(entry, project, readme, published_versions):
    errors = set()
    if not 1 <= len(entry["description"]) <= 100:
        errors.add("description")
    if entry["version"] in published_versions:
        errors.add("version")
    if not any(is_project_package(package, project) for package in entry.get("packages", [])):
        errors.add("package")
    # Without re.escape, each dot in the name would match any character.
    if not re.search("mcp-name: " + re.escape(entry["name"]) + r"(\s|<|-->|$)", readme):
        errors.add("ownership")
    return errors
