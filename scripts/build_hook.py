"""The Hatch build hook that adds `course.toml` and the starters to a distribution."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CourseBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    """Selects starters by manifest, because `exercises/` can contain a learner's other files."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Add the files to `build_data["force_include"]`.

        Args:
            version: "editable" for an install that reads the course from the checkout.
            build_data: Hatch's settings for this build.
        """
        if version == "editable":
            return
        prefix = "mcp_kit/builtin_course/" if self.target_name == "wheel" else ""
        file_names = ["course.toml"]
        for lesson_name in self._read_toml("course.toml")["lessons"]:
            for exercise in self._read_toml(f"lessons/{lesson_name}.toml").get("exercise", []):
                file_names.append(f"exercises/{lesson_name}/{exercise['slug']}.py")
        for name in file_names:
            build_data["force_include"][str(Path(self.root, name))] = prefix + name

    def _read_toml(self, name: str) -> dict[str, Any]:
        return tomllib.loads(Path(self.root, name).read_text(encoding="utf-8-sig"))
