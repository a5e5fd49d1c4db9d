"""What passes, and shows by its own words that it should not have, is a gap."""

import sys

import pytest

from support import gaps

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")


@pytest.mark.parametrize(("plan", "is_a_gap"), [(2, False), (3, True)])
def test_a_program_that_ends_before_its_plan_is_met(project, plan, is_a_gap):
    project.write(
        "t/a.c", f'#include <stdio.h>\nint main(void) {{ puts("1..{plan}\\nok 1\\nok 2"); }}'
    )
    project.programs()
    said = "t/a.c: it planned 3 tests, and printed the result of 2"
    assert gaps(project.run()) == ({"not-run": said} if is_a_gap else {})


@pytest.mark.parametrize(("text", "is_a_gap"), [('#include "gone.h"', True), ("int n = ;", False)])
def test_a_bare_compile_fail_that_only_lacks_a_header(project, text, is_a_gap):
    project.write("t/a.c", "int main(void) { return 0; }")
    project.write("t/b.c", f"// sanmatrix: compile-fail\n{text}\n")
    project.programs()
    said = "t/b.c: it was rejected for a header or a symbol that is missing"
    assert gaps(project.run()) == ({"not-judged": said} if is_a_gap else {})


def test_an_assertion_in_a_thread_of_pytest(project):
    project.write(
        "test_a.py",
        """
        import threading
        def check():
            assert 1 == 2
        def test_a():
            (worker := threading.Thread(target=check)).start()
            worker.join()
        """,
    )
    project.command("true", steps=[[sys.executable, "-m", "pytest"]], sanitizer="none")
    assert "pytest only warned of an exception in a thread" in gaps(project.run())["not-judged"]
