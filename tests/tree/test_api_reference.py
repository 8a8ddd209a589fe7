"""docs/api.md has a line for each public C++ name."""

import re

from tests.support import machine

DECLARED = re.compile(
    r"^(?:class|struct|enum class) (?:GRAPHLEASE_EXPORT )?(\w+)[^;]*\{"
    r"|^ {0,2}(?:[\w:<>*]+ )+([A-Z]\w+)\(",
    re.MULTILINE,
)


def public_names(header):
    text = re.sub(r"//.*", "", header.read_text())
    text = re.sub(r"(?s)namespace internal \{.*?\n\}", "", text)
    text = re.sub(r"(?s)\n private:.*?\n\};", "", text)
    return {first or second for first, second in DECLARED.findall(text)}


def test_each_public_name_is_in_the_reference():
    headers = (machine.ROOT / "include/graphlease").rglob("*.h")
    public = [path for path in headers if path.parent.name != "internal" and path.stem != "c_api"]
    names = set().union(*map(public_names, public))
    assert {"Session", "Run", "ScratchScope", "Gate"} <= names
    words = set(re.findall(r"\w+", (machine.ROOT / "docs/api.md").read_text()))
    assert names - words == set()
