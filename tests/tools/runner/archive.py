"""The binaries of a bundle that only tests run.

They repeat GoogleTest and each other's code, so together they compress to a fraction.
"""

import lzma
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

from tests.support import machine

FILE_NAME = "tests.tar.xz"
_FOLDERS = ("bin", "lib")
_FILTERS = [
    {"id": lzma.FILTER_X86},
    # A window that spans all the programs, so that each copy finds the first.
    {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2**26},
]


def pack(bundle: Path, files: Iterable[Path]) -> None:
    """Moves these files of the bundle's bin/ and lib/ into its archive."""
    with (
        lzma.open(bundle / FILE_NAME, "wb", filters=_FILTERS) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for file in sorted(set(files)):
            archive.add(file, str(file.relative_to(bundle)))
            file.unlink()


def unpack(bundle: Path, scratch: Path) -> None:
    """Gives the empty `scratch` a whole bin/ and lib/, where `machine.built` then looks too."""
    for folder in _FOLDERS:
        (scratch / folder).mkdir()
        for file in bundle.glob(f"{folder}/*"):
            (scratch / folder / file.name).symlink_to(file)
    with tarfile.open(bundle / FILE_NAME, "r|xz") as archive:
        for member in archive:
            name = Path(member.name)
            file = scratch / name.parent.name / name.name
            # One that exists was unpacked into the bundle by hand.
            if not file.exists() and (stored := archive.extractfile(member)):
                file.write_bytes(stored.read())
                file.chmod(0o700)
    os.environ[machine.UNPACKED_VARIABLE] = str(scratch)
