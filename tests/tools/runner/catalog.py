"""The test programs of a build: asked of CTest in a checkout, read from a file in a bundle."""

import dataclasses
import json
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tests.tools.runner import archive

FILE_NAME = "tests.json"
_VERSION = 2
# Stands for the folder that holds bin/ and lib/.
_BUILD = "${build}"
# A test with any other property is left to CTest.
_KNOWN_PROPERTIES = {
    "ENVIRONMENT",
    "LABELS",
    "RUN_SERIAL",
    "SKIP_RETURN_CODE",
    "TIMEOUT",
    "WORKING_DIRECTORY",
}


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    command: list[str]
    relocatable: bool = True
    environment: list[str] = dataclasses.field(default_factory=list)
    needs_gpu: bool = False
    runs_alone: bool = False
    timeout_seconds: float | None = None
    # Its cases may be shared out among several processes.
    divisible: bool = False
    is_googletest: bool = False

    def replacing(self, old: str, new: str) -> "Program":
        return dataclasses.replace(
            self,
            command=[word.replace(old, new) for word in self.command],
            environment=[setting.replace(old, new) for setting in self.environment],
        )


def _program(test: dict[str, Any], build: Path) -> Program:
    name, command = test["name"], test.get("command", [""])
    properties = {entry["name"]: entry["value"] for entry in test.get("properties", [])}
    relocatable = Path(command[0]).parent == build / "bin" and set(properties) <= _KNOWN_PROPERTIES
    if not relocatable:
        command = ["ctest", "--test-dir", str(build), "--output-on-failure", "--no-tests=error"]
        command += ["-R", f"^{re.escape(name)}$"]
    return Program(
        name=name,
        command=command,
        relocatable=relocatable,
        environment=properties.get("ENVIRONMENT", []),
        needs_gpu="gpu" in properties.get("LABELS", []),
        runs_alone=properties.get("RUN_SERIAL", False),
        timeout_seconds=properties.get("TIMEOUT"),
        divisible="divisible" in properties.get("LABELS", []),
        is_googletest=relocatable and "googletest" in properties.get("LABELS", []),
    ).replacing(str(build), _BUILD)


def from_ctest(build: Path) -> list[Program]:
    listing = subprocess.run(
        ["ctest", "--show-only=json-v1"], cwd=build, capture_output=True, check=True
    )
    return [_program(test, build) for test in json.loads(listing.stdout)["tests"]]


def save(programs: list[Program], bundle: Path, helpers: Iterable[Path] = ()) -> None:
    """Lists the programs, and moves them and their helpers into the bundle's archive."""
    content = {"version": _VERSION, "programs": [dataclasses.asdict(each) for each in programs]}
    (bundle / FILE_NAME).write_text(json.dumps(content, indent=1))
    files = [bundle / "bin" / Path(program.command[0]).name for program in programs]
    archive.pack(bundle, [*files, *helpers])


def load(build: Path, scratch: Path) -> list[Program]:
    """The programs of a build tree, or those of a bundle, unpacked into the empty `scratch`."""
    if not (build / FILE_NAME).exists():
        return [program.replacing(_BUILD, str(build)) for program in from_ctest(build)]
    if not (build / archive.FILE_NAME).exists():
        raise OSError("this bundle has no tests: make it again without --no-tests")
    content = json.loads((build / FILE_NAME).read_text())
    if content["version"] != _VERSION:
        raise OSError(f"{build / FILE_NAME} is of another version: make the bundle again")
    archive.unpack(build, scratch)
    return [Program(**fields).replacing(_BUILD, str(scratch)) for fields in content["programs"]]
