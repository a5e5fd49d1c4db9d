"""An option counts as harmless only because the controls are caught at both ends of its range."""

import pytest

from sanmatrix.run.execute import Executor
from sanmatrix.sanitizers import options
from support import CLEAN, why

SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("msan", "lsan")]


@pytest.mark.own_controls
@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("sanitizer", ["asan", "ubsan", "tsan", *SLOW])
def test_the_controls_are_caught(project, tools, monkeypatch, sanitizer, end):
    """The options are added last, as a project's own script would add them."""
    monkeypatch.setenv("PATH", str(tools.llvm.prefix / "bin"), prepend=":")
    # A runtime gives up after 20 options that are another's.
    runtime = b"".join(path.read_bytes() for path in tools.llvm.runtimes(f"{sanitizer}*.a"))
    own = {name: ends for name, ends in options.harmless().items() if name.encode() in runtime}
    added = "".join(f":{name}={ends[end]}" for name, ends in own.items())
    assert len(own) > 25
    usual, variable = Executor.environment, f"{sanitizer.upper()}_OPTIONS"

    def environment(self, launch):
        env = usual(self, launch)
        others = {name: text for name, text in env.items() if not name.endswith("SAN_OPTIONS")}
        return {**others, variable: env[variable] + added}

    monkeypatch.setattr(Executor, "environment", environment)
    project.write("t/a.c", CLEAN)
    project.programs(sanitizer=sanitizer)
    record = project.run()
    without_a_thread = ["not-run"] * (sanitizer == "tsan")
    assert record.status == "passed", why(record)
    assert [gap.kind for gap in record.gaps] == without_a_thread


@pytest.mark.quick
@pytest.mark.parametrize(
    ("option", "weakens"),
    [
        ("malloc_context_size=1", True),
        ("malloc_context_size=30", False),
        ("report_bugs=false", True),
        ("report_bugs=true", False),
        ("print_suppressions=0", True),
        ("report_what_no_release_has=1", True),
        ("strip_path_prefix=/any", False),
    ],
)
def test_only_a_listed_value_is_harmless(option, weakens):
    assert options.weakens(*option.split("=")) is weakens
