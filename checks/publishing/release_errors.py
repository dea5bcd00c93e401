"""Checks for `release_errors`: the validation of a release's metadata."""

import itertools
import string
from collections.abc import Set
from dataclasses import dataclass, field
from random import Random
from types import ModuleType

from mcp_kit.grading import JsonObject, code_check, create_random, format_value, truncate_text

from ..edge_values import list_similar_names
from ..random_words import generate_words
from .set_results import assert_result_is_retained, assert_returned_set

MAX_ENTRY_CHARACTERS = 200
SIMILAR_VERSIONS = [
    "1.0.0",
    "1.0",
    "v1.0.0",
    "1.0.0+2",
    "1.0.0-rc.1",
    "1.0.0-RC.1",
    "1.0.0rc1",
    "1.0.1",
    "11.0.0",
    "1.00.0",
    "2030-01-01",
    "1.0.0 ",
    "^1.0.0",
    "1.*",
    "latest",
]
SIMILAR_IDENTIFIERS = [
    *("my-server", "my_server", "my.server", "My-Server", "my", "a-my-server", " my-server "),
    *("my-server[cli]", "my-server==1.0.0", "my-server@1.0.0", "@a/my-server"),
]
OTHER_REGISTRY_TYPES = [
    *("npm", "oci", "nuget", "mcpb", "cargo", "PyPI", "testpypi", "pypi-test", " pypi ", "py", ""),
    *("pip", "python", "uv", "uvx"),
]
SERVER_NAMES = ["com.example/my_server", "io.github.Ab-1/My.Server-2", "org.a_b.c/x--y-", "a/c++."]
# U+3000 is the last whitespace character in Unicode.
WHITESPACE_CHARACTERS = [character for character in map(chr, range(0x3001)) if character.isspace()]
# These characters are invisible, or resemble a valid end of a marker.
MISLEADING_CHARACTERS = "\x00\x1b\x7f\u00ad\u200b\u2060\ufeff\uff1c\u2192"
OTHER_PACKAGES: list[JsonObject] = [
    {"registryType": "mcpb", "identifier": "https://example.com/server.mcpb"},
    {"registryType": "oci", "identifier": "example.com/server:1.0.0"},
    {"registryType": "npm", "identifier": "@example/server", "version": "1.0.0"},
]
# No rule of the task depends on these fields.
ENTRY_FIELDS: list[JsonObject] = [
    {"title": "Parcels"},
    {"remotes": [{"type": "streamable-http", "url": "https://example.com/mcp"}]},
    {"repository": {"url": "https://example.com/parcels", "source": "github"}},
    {"$schema": "https://example.com/server.schema.json", "_meta": {}},
]
PACKAGE_FIELDS: list[JsonObject] = [
    {"transport": {"type": "stdio"}},
    {"transport": {"type": "streamable-http", "url": "http://localhost:8000/mcp"}},
    {"registryBaseUrl": "https://example.com", "runtimeHint": "uvx"},
    {"environmentVariables": [{"name": "API_KEY", "isSecret": True}]},
]
PROJECT_FIELDS: list[JsonObject] = [
    {"description": "The project has its own description."},
    {"description": "Long. " * 20},
    {"readme": "README.md", "scripts": {"my": "my:main"}},
]


@dataclass
class Release:
    """The arguments of `find_release_errors`."""

    entry: JsonObject
    project: JsonObject
    readme: str
    published_versions: list[str] = field(default_factory=list)

    def assert_errors(
        self, module: ModuleType, scenario: str, expected: set[str], cause: str
    ) -> Set[object]:
        """Call `find_release_errors`, assert that its result is `expected`, and return it."""
        arguments = [self.entry, self.project, self.readme, self.published_versions]
        call_description = f"find_release_errors, when {scenario}"
        function = module.find_release_errors
        return assert_returned_set(call_description, function, arguments, expected, cause)


def create_release() -> Release:
    """Create a valid release. The entry's version differs from that of its package."""
    generator = create_random("release_errors")
    user_name, server_name, package_name = generate_words(generator, 3)
    minor_version = generator.randint(2, 9)
    project = {"name": package_name, "version": f"1.{minor_version}.0"}
    package = {"registryType": "pypi", "identifier": package_name, "version": project["version"]}
    entry = {
        "name": f"io.github.{user_name}/{server_name}",
        "description": "Prices parcels.",
        "version": f"2.{minor_version}.1",
        "packages": [package],
    }
    return Release(entry, project, f"# Title\n\n<!-- mcp-name: {entry['name']} -->\n")


@code_check("release_errors", "limits the description to 1 to 100 characters")
def check_description_length(module: ModuleType) -> None:
    release = create_release()
    cause = "A description of 1 or of 100 characters is valid. An empty one is not."
    for length in (1, 100, 0, 101):
        release.entry["description"] = "é" * length
        expected = set() if length in (1, 100) else {"description"}
        release.assert_errors(module, f"the description has {length} characters", expected, cause)
    cause = "Count every character of the description, including spaces."
    for description, expected in [(" ", set()), ("a" * 100 + " ", {"description"})]:
        release.entry["description"] = description
        scenario = f"the description has the length {len(description)}, and ends with a space"
        release.assert_errors(module, scenario, expected, cause)
    release.project["description"] = "The project has its own description."
    release.entry["title"] = "Parcels"
    for characters, length in itertools.product(
        ["a", " ", "a\n", "\r\n", "\t\u200b", "数", "😀", "e\u0301", "<b>&amp;"],
        [0, 1, 2, 50, 99, 100, 101, 102, 256, 5000],
    ):
        release.entry["description"] = (characters * length)[:length]
        expected = set() if 1 <= length <= 100 else {"description"}
        scenario = f"the description repeats {format_value(characters)} up to the length {length}"
        release.assert_errors(module, scenario, expected, cause)
    for character, letter_count in itertools.product(
        [*WHITESPACE_CHARACTERS, *MISLEADING_CHARACTERS, ".", '"'], [0, 99, 100]
    ):
        letters = "a" * letter_count
        expected = set() if letter_count < 100 else {"description"}
        for position, description in [
            ("after", letters + character),
            ("before", character + letters),
        ]:
            release.entry["description"] = description
            scenario = f"the description has {character!r} {position} {letter_count} letters"
            release.assert_errors(module, scenario, expected, cause)


@code_check("release_errors", "rejects only a version that is already published")
def check_published_versions(module: ModuleType) -> None:
    release = create_release()
    version = release.entry["version"]
    cause = "Test whether the entry's own `version` equals any item of `published_versions`."
    for scenario, versions, expected in [
        ("the version was published last", ["0.1.0", version], {"version"}),
        ("the version was published earlier", ["0.1.0", version, "3.0.0"], {"version"}),
        (
            "only other versions are published",
            [release.project["version"], f"{version}0", f"{version}-rc.1", version[:-2], "3.0.0"],
            set(),
        ),
    ]:
        release.published_versions = versions
        release.assert_errors(module, scenario, expected, cause)
    other_versions = [f"0.0.{patch_version}" for patch_version in range(120)]
    for version, published_version in itertools.product(SIMILAR_VERSIONS, repeat=2):
        release.entry["version"] = version
        expected = {"version"} if version == published_version else set()
        scenario = f"the version is {version}, and {published_version} is published"
        version_lists = [[published_version]]
        if expected:
            version_lists += [[version, *other_versions], [*other_versions, version, version]]
        for versions in version_lists:
            release.published_versions = versions
            release.assert_errors(module, scenario, expected, cause)
    release.published_versions = [f"0.0.{patch_version}" for patch_version in range(2100)]
    for version in ("0.0.0", "0.0.1050", "0.0.2099"):
        release.entry["version"] = version
        scenario = f"{version} is one of {len(release.published_versions)} published versions"
        release.assert_errors(module, scenario, {"version"}, cause)


@code_check("release_errors", "finds the project's package in the entry")
def check_package_matches(module: ModuleType) -> None:
    release = create_release()
    [package] = release.entry["packages"]
    bundle = OTHER_PACKAGES[0]
    old_package = package | {"version": "0.1.0"}
    other_package = package | {"identifier": "other"}
    cause = "One item of `packages` must match in `registryType`, `identifier` and `version`."
    for scenario, packages, expected in [
        ("the package has an old version", [old_package], {"package"}),
        ("the package has another identifier", [other_package], {"package"}),
        ("the package is on npm", [package | {"registryType": "npm"}], {"package"}),
        ("two packages each match in part", [old_package, other_package], {"package"}),
        ("the package is between two others", [bundle, package, other_package], set()),
        ("`packages` is empty", [], {"package"}),
        (
            "the identifier is in uppercase",
            [package | {"identifier": package["identifier"].upper()}],
            {"package"},
        ),
        (
            "the package has no version",
            [{"registryType": "pypi", "identifier": package["identifier"]}],
            {"package"},
        ),
        ("an old version is listed first", [old_package, package], set()),
        ("another package is listed first", [other_package, package], set()),
        ("the version is longer", [package | {"version": f"{package['version']}1"}], {"package"}),
        (
            "the identifier is longer",
            [package | {"identifier": f"{package['identifier']}-mcp"}],
            {"package"},
        ),
    ]:
        release.entry["packages"] = packages
        release.assert_errors(module, scenario, expected, cause)
    del release.entry["packages"]
    release.assert_errors(module, "there is no `packages` key", {"package"}, cause)
    for key, project_key, values in [
        ("identifier", "name", SIMILAR_IDENTIFIERS),
        ("version", "version", SIMILAR_VERSIONS),
    ]:
        release = create_release()
        for project_value, value in itertools.product(values, repeat=2):
            release.project[project_key] = project_value
            release.entry["packages"][0] |= {key: value, "transport": {"type": "stdio"}}
            expected = set() if value == project_value else {"package"}
            scenario = f"the project has {project_value}, and the package has {value}"
            release.assert_errors(module, scenario, expected, cause)
    release = create_release()
    release.entry["remotes"] = [{"type": "streamable-http", "url": "https://example.com/mcp"}]
    unversioned_package = {"registryType": "pypi", "identifier": package["identifier"]}
    candidates = [package, bundle, old_package, other_package, unversioned_package]
    candidates += [
        package | {"version": version} for version in (release.entry["version"], "latest", "")
    ]
    package_lists = [[], *map(list, itertools.product(candidates, repeat=2))]
    package_lists += [[candidate] for candidate in candidates]
    for registry_type in OTHER_REGISTRY_TYPES:
        candidate = package | {"registryType": registry_type}
        package_lists += [[candidate], [candidate, package], [package, candidate]]
    for packages in package_lists:
        release.entry["packages"] = packages
        expected = set() if package in packages else {"package"}
        scenario = f"the project is {release.project}, and `packages` is {packages}"
        release.assert_errors(module, scenario, expected, cause)
    del release.entry["packages"]
    release.assert_errors(module, "there are only `remotes`", {"package"}, cause)


@code_check("release_errors", "requires the exact ownership marker")
def check_ownership_marker(module: ModuleType) -> None:
    release = create_release()
    for name in (release.entry["name"], *SERVER_NAMES):
        release.entry["name"] = name
        assert_ownership_rule(module, release)


def has_valid_marker(readme: str, name: str) -> bool:
    """Return whether `readme` has a valid ownership marker for the server `name`."""
    suffixes = f"{readme} ".split(f"mcp-name: {name}")[1:]
    return any(suffix[:1].isspace() or suffix.startswith(("<", "-->")) for suffix in suffixes)


def generate_readme(generator: Random, name: str) -> str:
    """Generate a README from valid markers, partial markers and the texts that can follow one."""
    marker = f"mcp-name: {name}"
    fragments = [marker] * 5 + ["mcp-name: ", "mcp-name: other", name, "<!--", "-->", "-", ">", "<"]
    fragments += [" ", "\n", ",", "a", "```", "#"]
    return "".join(generator.choices(fragments, k=generator.randint(1, 6)))


def list_modified_markers(marker: str, start_index: int) -> list[str]:
    """List the texts that differ from `marker` in one character, at `start_index` or later."""
    return [
        marker[:index] + replacement + marker[index + 1 :]
        for index, character in enumerate(marker[start_index:], start_index)
        for replacement in ("", "_", character.swapcase(), f"\\{character}", f"\n{character}")
    ]


def assert_ownership_rule(module: ModuleType, release: Release) -> None:
    """Assert the result for READMEs with a valid or an invalid marker for the entry's name."""
    name = release.entry["name"]
    marker = f"mcp-name: {name}"
    readmes = [
        marker,
        f"{marker}\nText",
        f"{marker}\tText",
        f"{marker}\r\nText",
        f"mcp-name: other\nThis server has the {marker} in the registry.",
        f"<!--{marker}-->",
        f"{marker}-->Text",
        f"<p>{marker}</p>",
        f"{marker}-pro\n{marker} ",
        f"{marker} \n{marker}-pro\nmcp-name: other\n",
        f"mcp-name: other {marker} {marker}",
        f"<!--mcp-name: other--><!--{marker}-->",
        f"```\n{marker}\n```",
        f"{marker}<",
        f"{marker}<\u0338",  # Unicode normalization combines the last two characters.
        "A line of text.\n" * 5000 + marker,
        f"{marker}\n" + "A line of text.\n" * 5000,
        *(f"{marker}{character}Text" for character in WHITESPACE_CHARACTERS),
        f"mcp-name: {marker}",
        f"mcp-name: other,{marker}",
        *(f"{character}{marker}" for character in 'a1_-#>`"(*'),
        # The remaining texts have no valid marker.
        "",
        f"Install {name} now",
        f"{marker}-pro",
        f"{marker}2",
        f"{marker}.",
        marker.replace(".", "-"),
        marker.upper(),
        f"mcp-name:{name}",
        f"mcp-name:  {name}",
        f"mcp-name:\n{name}",
        f"mcp-name: other\n{name}",
        *(f"{marker}{suffix}" for suffix in ("--", "->", "/a", "--->", "-- >", ". ", "é", "&lt;")),
        *(f"{marker}{suffix}" for suffix in string.punctuation.replace("<", "")),
        *(f"mcp-name: {other_name}" for other_name in list_similar_names(name)),
        *(
            f"{label}{name}"
            for label in (
                "MCP-Name: ",
                "mcp_name: ",
                "name: ",
                "mcp-name ",
                "mcp-name:\t",
                "mcp-name : ",
            )
        ),
        *(f"mcp-name: {part}" for part in (*name.split("/"), release.project["name"])),
        f"mcp-name: `{name}`",
        f"<!-- {marker}-pro -->\n{name} ",
        f"mcp-name: other/{name.split('/')[1]}",
        f"mcp-name:\u00a0{name}",
        *(f"{marker}{suffix}" for suffix in (*MISLEADING_CHARACTERS, "&nbsp;", "\\n", "--!>")),
        *(f"{marker}{suffix}" for suffix in ("`\n", "**\n", '"\n', ")\n", ",\n", "@1.0.0\n")),
    ]
    generator = create_random(f"readme {name}")
    readmes += list_modified_markers(marker, 0 if name == SERVER_NAMES[0] else len("mcp-name: "))
    readmes += [generate_readme(generator, name) for _ in range(20)]
    cause = (
        'Search the whole README for "mcp-name: " and the exact name, followed by whitespace, "<", '
        '"-->" or the end of the text. In a regular expression, use `re.escape` on the name.'
    )
    for readme in readmes:
        release.readme = readme
        expected = set() if has_valid_marker(readme, name) else {"ownership"}
        scenario = f"the name is {format_value(name)} and the README is {format_value(readme)}"
        release.assert_errors(module, scenario, expected, cause)


def generate_packages(generator: Random, project: JsonObject) -> list[JsonObject]:
    """Generate packages that match `project` in some or all of the three compared keys."""
    packages = []
    for _ in range(generator.choice([0, 1, 1, 1, 2, 2, 3, 5])):
        package = {
            "registryType": generator.choice(["pypi"] * 5 + ["npm", "mcpb"]),
            "identifier": generator.choice([project["name"]] * 25 + SIMILAR_IDENTIFIERS),
            "version": generator.choice([project["version"]] * 6 + SIMILAR_VERSIONS[:3]),
        }
        if generator.random() < 0.15:
            del package["version"]
        if generator.random() < 0.15:
            package = generator.choice(OTHER_PACKAGES)
        packages.append(package | generator.choice([{}, *PACKAGE_FIELDS]))
    return generator.choice([[]] * 30 + [OTHER_PACKAGES * 35]) + packages


def generate_release(generator: Random) -> Release:
    """Generate a release in which each of the four rules is violated independently."""
    name = generator.choice([*SERVER_NAMES, "io.github.user/my-server"])
    versions = generator.sample(SIMILAR_VERSIONS, 3)
    project = {"name": generator.choice(SIMILAR_IDENTIFIERS), "version": generator.choice(versions)}
    project |= generator.choice([{}, *PROJECT_FIELDS])
    descriptions = ["", "a" * 101, "a" * 100, "TODO", name, f"mcp-name: {name}"]
    entry: JsonObject = {
        "name": name,
        "description": generator.choice(descriptions),
        "version": generator.choice(versions),
    }
    for fields in generator.sample(ENTRY_FIELDS, generator.randint(0, 3)):
        entry |= fields
    if generator.random() < 0.85:
        entry["packages"] = generate_packages(generator, project)
    published_versions = generator.sample(SIMILAR_VERSIONS, generator.choice([0, 1, 6, 12]))
    return Release(entry, project, generate_readme(generator, name), published_versions)


def compute_errors(release: Release) -> set[str]:
    """Compute the code of each rule that `release` violates."""
    entry = release.entry
    package_keys = {
        (package["registryType"], package["identifier"], package.get("version"))
        for package in entry.get("packages", [])
    }
    is_valid_by_code = {
        "description": 1 <= len(entry["description"]) <= 100,
        "version": entry["version"] not in release.published_versions,
        "package": ("pypi", release.project["name"], release.project["version"]) in package_keys,
        "ownership": has_valid_marker(release.readme, entry["name"]),
    }
    return {code for code, is_valid in is_valid_by_code.items() if not is_valid}


@code_check("release_errors", "reports every error of a release")
def check_combined_errors(module: ModuleType) -> None:
    release = create_release()
    release.entry |= {"description": "", "packages": []}
    release.readme = ""
    release.published_versions = [release.entry["version"]]
    expected = {"description", "version", "package", "ownership"}
    cause = "Add each code to one set, and return that set at the end."
    result = release.assert_errors(module, "all four rules are violated", expected, cause)
    create_release().assert_errors(module, "no rule is violated", set(), cause)
    assert_result_is_retained("find_release_errors", result, expected)
    generator = create_random("generated releases")
    cause = "Apply each rule independently of the others, and of the fields that it does not name."
    for _ in range(250):
        release = generate_release(generator)
        scenario = (
            f"entry={truncate_text(str(release.entry), MAX_ENTRY_CHARACTERS)}, "
            f"project={release.project}, readme={release.readme!r} "
            f"and published_versions={release.published_versions}"
        )
        release.assert_errors(module, scenario, compute_errors(release), cause)
