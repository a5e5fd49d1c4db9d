"""The system's headers and libraries, beside those of the provisioned clang."""

from pathlib import Path

import pytest

from sanmatrix.toolchain import llvm
from support import why

SOURCE = """
#include <stdio.h>
int main(int count, char **words) { return !words[count - 1]; }
"""


def built_against(project, settings=""):
    project.write("t.c", SOURCE)
    build = "$CC -MD -MF ours t.c -o {dir}/t; {clang} -M t.c > plain"
    project.command(build, settings)
    record = project.run()
    assert record.status == "passed", why(record)
    lists = [(project.root / name).read_text().split() for name in ("ours", "plain")]
    return record.tools["llvm"].get("sysroot"), ["/usr/include/stdio.h" in each for each in lists]


@pytest.mark.skipif(not Path("/usr/include/stdio.h").exists(), reason="the host has no headers")
def test_a_build_sees_the_system_unless_it_opts_out(project):
    assert built_against(project) == ("system", [True, True])
    assert built_against(project, 'sysroot = "private"')[1] == [False, False]


@pytest.mark.own_controls
@pytest.mark.parametrize("header", ["usr/include/pthread.h", "none"])
def test_a_host_with_no_or_broken_headers_still_works(project, monkeypatch, header):
    project.write(f"host/{header}", "#error\n")
    monkeypatch.setattr(llvm, "SYSTEM_ROOT", project.root / "host")
    assert built_against(project) == ("private", [False, False])
