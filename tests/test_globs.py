"""Each key matches what Python's own `glob` and `fnmatch` do, and braces where it takes them."""

import fnmatch
import glob

import pytest

from sanmatrix import globs
from sanmatrix.cases.names import asked_for
from sanmatrix.errors import ConfigError

pytestmark = pytest.mark.quick

NAMES = [
    "a.c",
    "b.c",
    "^.c",
    "A.C",
    ".a.c",
    "t/a.c",
    "t/u/b.cc",
    "t/.u/a.c",
    "[a].c",
    "{a,b}.h",
    "é.c",
]
PATTERNS = ["*", "*.c", "?.c", "[ab].c", "[!a].c", "[^a].c", "[[]a].c", "[a-b].c", "**/*.c", ".*.c"]
PATTERNS += ["t/**/*.c*", "t/*", "*/*/*", "{a,b}.*", "[", "!a.c", "@(a|b).c", "t/.u/*", "a.c|b.c"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_files_and_names_match_as_in_the_standard_library(project, pattern):
    for name in NAMES:
        project.write(name, "")
    wanted = glob.glob(pattern, root_dir=project.root, recursive=True)
    assert sorted(globs.expand(pattern, project.root)) == sorted(project.root / n for n in wanted)
    for name in [*NAMES, "a\\b"]:
        assert globs.matches([name], [pattern]) == fnmatch.fnmatchcase(name, pattern), name


def test_braces_are_alternatives_in_files_and_ids_and_text_in_other_names(project):
    for name in ("a.c", "b.h", "t/c.c", "build/made.c"):
        project.write(name, "")
    assert globs.find(project.root, ["{*.c,*.h,t}"], "key") == ["a.c", "b.h", "t/c.c"]
    assert globs.find(project.root, ["{t,build}/*.c"], "key") == ["build/made.c", "t/c.c"]
    assert asked_for(["{t,u}"], ("t/c.c", "u", "tu/c.c")) == {"{t,u}": ["t/c.c", "u"]}
    assert globs.matches(["main::{{closure}}"], ["*{{closure}}"])
    assert not globs.matches(["a"], ["{a,b}"])
    with pytest.raises(ConfigError, match="too many alternatives"):
        globs.find(project.root, ["{a,b}" * 20], "key")


@pytest.mark.parametrize("name", NAMES)
def test_an_escaped_path_matches_only_itself(project, name):
    for each in NAMES:
        project.write(each, "")
    assert globs.expand(globs.escape(project.root / name), project.root) == [project.root / name]
