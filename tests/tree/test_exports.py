"""What the shared libraries export. tests/plugin checks the plugin."""

import re
import subprocess

import pytest

from tests.support import machine

PUBLIC = "GRAPHLEASE_0.2"
PRIVATE = "GRAPHLEASE_PRIVATE_"
LIBRARIES = ["libgraphlease.so", "libgraphlease_ops.so", "libgraphlease_testing.so"]
# In every program that links graphlease::graphlease, though no header declares it.
GUARD_ENTRY = "graphlease::internal::GuardedStreamDestroy"
GUARD_ENTRIES = {
    GUARD_ENTRY,
    "graphlease::internal::GuardedInvoke",
    "graphlease::internal::GuardedDriverFunction",
}


def symbols(path, which):
    """Each dynamic symbol's version, by its name without parameters."""
    command = ["nm", "--dynamic", "--demangle", "--with-symbol-versions", which, path]
    listing = subprocess.check_output(command, text=True)
    found = re.findall(r"^[ \da-f]+ [^A] (.+?)(?:@+(\S+))?$", listing, re.MULTILINE)
    return {re.split(r"[(\[]", name)[0]: version for name, version in found}


def exports(library):
    return symbols(machine.built(f"lib/{library}"), "--defined-only")


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_export_is_in_the_public_headers_or_marked_private(library):
    headers = "".join(path.read_text() for path in machine.ROOT.glob("include/graphlease/**/*.h"))
    assert PUBLIC in exports(library).values()
    for name, version in exports(library).items():
        if version == PUBLIC:
            declared = all(
                re.search(rf"\b{part}(?!\w)", headers) for part in re.split("::~?", name)
            )
            assert name.startswith("graphlease::") and (declared or name in GUARD_ENTRIES), name
        elif version == "GRAPHLEASE_C_1":
            assert f" {name}(" in headers
        else:
            assert version.startswith(PRIVATE), name
            assert name.startswith(("graphlease::cuda::", "graphlease::internal::")), name


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_is_loaded_by_its_major_version(library):
    dynamic = subprocess.check_output(["readelf", "-d", machine.built(f"lib/{library}")], text=True)
    assert f"soname: [{library}.0]" in dynamic


@pytest.mark.parametrize("sample", ["quickstart", "decode", "pipeline", "teardown_order"])
def test_a_users_program_needs_nothing_private(sample):
    needs = symbols(machine.built(f"bin/{sample}"), "--undefined-only")
    assert needs[GUARD_ENTRY] == PUBLIC
    assert {version for name, version in needs.items() if "graphlease" in name} == {PUBLIC}


def test_each_function_of_the_c_header_is_exported():
    header = (machine.ROOT / "include/graphlease/c_api.h").read_text()
    declared = set(re.findall(r"(?m)^(?!static|typedef)\w[\w* ]* (graphlease_\w+)\(", header))
    assert "graphlease_session_run" in declared
    assert declared <= exports("libgraphlease.so").keys()
