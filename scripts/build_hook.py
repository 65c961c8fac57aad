"""Hatch build hook: generates the stubs and builds the web app, neither of which is committed."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# What the code that installs Node from conda-forge imports.
_TO_INSTALL_NODE = ("platformdirs", "py-rattler", "pydantic")
_SKIP_WEB_APP = bool(os.environ.get("SKIP_WEB_APP"))


class Generate(BuildHookInterface):
    def dependencies(self) -> list[str]:
        if (
            _SKIP_WEB_APP
            or runpy.run_path(str(Path(self.root, "scripts/web_app.py")))["has_node"]()
        ):
            return []
        project = self.metadata.core
        every = (*project.dependencies, *project.optional_dependencies["server"])
        return [requirement for requirement in every if requirement.startswith(_TO_INSTALL_NODE)]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        web_app = [] if _SKIP_WEB_APP else [["scripts/web_app.py", "build"]]
        for command in (["scripts/generate_stubs.py"], *web_app):
            subprocess.run([sys.executable, *command], cwd=self.root, check=True)
