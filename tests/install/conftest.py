import shutil
from pathlib import Path

import pytest

from tests.install.consumer import shell
from tests.support import machine


@pytest.fixture(scope="session")
def git_url(tmp_path_factory: pytest.TempPathFactory) -> str:
    """A repository of the checkout as it stands, committed or not."""
    repository = tmp_path_factory.mktemp("git") / "graphlease"

    def ignored(folder: str, names: list[str]) -> list[str]:
        tools = [name for name in names if name.startswith(".") and name != ".gitignore"]
        return [*tools, "build"] if Path(folder) == machine.ROOT else ["__pycache__"]

    shutil.copytree(machine.ROOT, repository, symlinks=True, ignore=ignored)
    shell(
        """
        git init --quiet --initial-branch main
        git add --all
        git -c user.name=test -c user.email=test@example.com commit --quiet --message snapshot
        """,
        repository,
        GIT_CONFIG_GLOBAL="/dev/null",
    )
    return repository.as_uri()
