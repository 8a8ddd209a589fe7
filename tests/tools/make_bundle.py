"""Gathers a build into a relocatable folder for an offline GPU host."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import machine, minilm
from tests.tools.runner import catalog

TESTS_OF_THE_CHECKOUT = (
    "tests/install/*",
    "tests/tree/test_commands.py",
    "tests/tree/test_api_reference.py",
)
# What only tests run, beside the test programs themselves.
TEST_HELPERS = (
    "bin/*sim*",
    "bin/*_process",
    "bin/*_static_runtime",
    "bin/operator_table",
    "lib/libgraphlease*_sim.so",
    "lib/libgraphlease_foreign_library.so",
)


def copy_binary(source: Path, target: Path, search_path: str) -> None:
    subprocess.run(["strip", "--strip-unneeded", "-o", target, source], check=True)
    subprocess.run(["patchelf", "--set-rpath", search_path, target], check=True)
    target.chmod(0o755)


def libraries_a_host_lacks(binaries: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=True).stdout
    return {Path(path) for path in re.findall(r"lib(?:absl_|benchmark)\S+ => (.+) \(0x", listing)}


def binaries_of_tests(build: Path) -> set[Path]:
    programs = {build / "bin" / Path(each.command[0]).name for each in catalog.from_ctest(build)}
    return programs | {file for pattern in TEST_HELPERS for file in build.glob(pattern)}


def add_binaries(build: Path, bundle: Path, left_out: set[Path]) -> None:
    programs = [path for path in (build / "bin").glob("*") if path.is_file()]
    programs = [path for path in programs if path not in left_out]
    libraries = [path for path in (build / "lib").glob("*.so*") if path not in left_out]
    (bundle / "bin").mkdir()
    (bundle / "lib").mkdir()
    for program in programs:
        copy_binary(program, bundle / "bin" / program.name, "$ORIGIN/../lib")
    for library in libraries:
        if library.is_symlink():
            (bundle / "lib" / library.name).symlink_to(library.readlink())
        else:
            copy_binary(library, bundle / "lib" / library.name, "$ORIGIN")
    for marker in (build / "lib").glob("cuda-*"):
        shutil.copy(marker, bundle / "lib")
    for library in libraries_a_host_lacks(programs + libraries):
        copy_binary(library, bundle / "lib" / library.name, "$ORIGIN")
        # The name that a linker looks for.
        (bundle / "lib" / f"{library.name.partition('.')[0]}.so").symlink_to(library.name)


def abseil_headers(include: Path) -> set[str]:
    """Those of the libraries that the bundle has, status and strings, and all they include."""
    wanted = [
        str(path.relative_to(include))
        for library in ("status", "strings")
        for path in (include / "absl" / library).glob("*.h")
    ]
    headers: set[str] = set()
    while wanted:
        name = wanted.pop()
        if name not in headers and (include / name).exists():
            headers.add(name)
            wanted += re.findall(r'"(absl/[\w/.-]+\.(?:h|inc))"', (include / name).read_text())
    return headers


def add_headers(build: Path, bundle: Path) -> None:
    shutil.copytree(machine.ROOT / "include", bundle / "include")
    found = re.search(r"^absl_DIR:\w+=(.+)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    for prefix in Path(found[1]).parents if found else []:
        if (prefix / "include" / "absl").is_dir():
            for name in abseil_headers(prefix / "include"):
                (bundle / "include" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(prefix / "include" / name, bundle / "include" / name)
            # Abseil is under the same licence as graphlease.
            shutil.copy(machine.ROOT / "LICENSE", bundle / "include" / "absl")
            return
    sys.exit(f"bundle: the Abseil headers that {build} uses were not found")


def add_scripts(bundle: Path, with_tests: bool) -> None:
    left_out = [*TESTS_OF_THE_CHECKOUT, *([] if with_tests else ["test_*.py"])]
    for script in (machine.ROOT / "tests").rglob("*.py"):
        if any(script.match(pattern) for pattern in left_out):
            continue
        target = bundle / script.relative_to(machine.ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(script, target)
    ignored = shutil.ignore_patterns("__pycache__")
    for folder in ("samples", "plugin/python/graphlease"):
        shutil.copytree(machine.ROOT / folder, bundle / folder, ignore=ignored)
    # The benchmark of named models writes its rows into that page.
    (bundle / "docs").mkdir()
    for name in ("LICENSE", "pyproject.toml", "docs/models.md", "docs/shapes.md"):
        shutil.copy(machine.ROOT / name, bundle / name)
    shutil.copy(machine.ROOT / "tests/tools/bundle_run.sh", bundle / "run")


def archive_test_programs(build: Path, bundle: Path) -> None:
    programs = catalog.from_ctest(build)
    helpers = [file for pattern in TEST_HELPERS for file in bundle.glob(pattern)]
    catalog.save([program for program in programs if program.relocatable], bundle, helpers)
    if left_out := [program.name for program in programs if not program.relocatable]:
        print(
            f"bundle: left out, as they are not built or need the build tree: {', '.join(left_out)}"
        )


def size_mib(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("--models", action="store_true", help="add the models, rounded to fp16")
    parser.add_argument("--no-tests", action="store_true", help="leave the tests out")
    parser.add_argument("--output", type=Path, default=machine.ROOT / "build" / "bundle")
    arguments = parser.parse_args()
    build, bundle = machine.build_dir(), arguments.output

    if bundle.exists():
        if any(bundle.iterdir()) and not (bundle / catalog.FILE_NAME).exists():
            sys.exit(f"bundle: {bundle} holds something else; name another --output")
        shutil.rmtree(bundle)
    bundle.mkdir(parents=True)
    # Marks the folder as a bundle at once, so that an interrupted one can be replaced.
    (bundle / catalog.FILE_NAME).touch()
    add_scripts(bundle, with_tests=not arguments.no_tests)
    add_binaries(build, bundle, binaries_of_tests(build) if arguments.no_tests else set())
    add_headers(build, bundle)
    if not arguments.no_tests:
        archive_test_programs(build, bundle)

    size = size_mib(bundle)
    print(f"bundle: {bundle} holds {size:.1f} MiB, models aside")
    if arguments.models:
        minilm.pack(minilm.directory(), bundle / minilm.PACK_PATH)
        print(f"bundle: the models add {size_mib(bundle) - size:.1f} MiB")


if __name__ == "__main__":
    main()
