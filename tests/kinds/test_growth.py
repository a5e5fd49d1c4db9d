"""Growth as it is seen from outside: `watch`, and the same measurements beside a probe."""

import math
import random
import re

import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.judge import trend
from sanmatrix.kinds import load
from sanmatrix.reports.html import plots_of
from support import case, documented, gaps, slow, statuses, why

RESOURCES = ("descriptors", "threads", "heap", "mappings")


def watched(project, forgets="", sanitizer="none", watch='"serving.c"'):
    project.copy("serving.c")
    project.matrix(
        f'[tasks.t]\nkind = "reliability"\nwatch = {watch}\nsanitizer = "{sanitizer}"\n'
        f'env = {{ FORGETS = "{forgets}" }}'
    )
    return project.run("t", "--seconds", "4.2")


@pytest.mark.own_controls
def test_a_sawtooth_passes_with_a_control_and_a_plot_for_each_resource(project):
    project.copy("serving.c", "tests")
    project.matrix(documented("watch") + 'env = { FORGETS = "" }')
    record = project.run("steady-asan-O0", "--seconds", "4.2")
    assert record.status == "passed", why(record)
    for name in RESOURCES:
        assert case(record, f"growth/{name}").status == "passed"
        assert case(record, f"control/growth/{name}").status == "passed"
        assert re.fullmatch(r"steady(, to within .*)?", case(record, f"growth/{name}").message)
    assert [plot.caption.partition(":")[0] for plot in plots_of(record)] == ["memory", *RESOURCES]


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("sanitizer", "forgets", "expected"),
    [
        ("none", "heap", {"memory-growth": "open_session"}),
        ("none", "threads descriptors", {"thread-growth": "start_worker", "descriptor-growth": "read_settings"}),
        ("asan", "heap", {"memory-growth": "open_session"}),
        slow("tsan", "mappings", {"mapping-growth": "map_page"}),
    ],
)  # fmt: skip
def test_each_leak_is_a_finding_with_its_stack(project, monkeypatch, sanitizer, forgets, expected):
    monkeypatch.setattr("sanmatrix.kinds.reliability.subject._MOST_OVERTIME", 0)
    record = watched(project, forgets, sanitizer)
    found = {each.kind: each for c in record.cases for each in c.findings}
    assert {kind: each.function for kind, each in found.items()} == expected
    assert record.status == "failed"
    if "descriptors" in forgets:
        assert found["descriptor-growth"].message.endswith("mostly /dev/zero")


@pytest.mark.parametrize(
    ("each_round", "text"),
    [
        ("static char space[1 << 28]; memset(space + round * 16384, 1, 16384);", "rose steadily"),
        pytest.param("if (!fork()) _exit(0);", "that nobody waited for", marks=pytest.mark.slow),
        pytest.param(
            "if (!fork()) raise(SIGBUS); wait(0);", "died of SIGBUS", marks=pytest.mark.slow
        ),
    ],
)
def test_what_no_counter_of_the_heap_shows(project, monkeypatch, each_round, text):
    monkeypatch.setattr("sanmatrix.kinds.reliability.subject._MOST_OVERTIME", 0)
    headers = "".join(f"#include <{n}.h>\n" for n in ("signal", "string", "sys/wait", "unistd"))
    loop = f"for (long round = 0; !usleep(20000); round++) {{ {each_round} }}"
    project.write("w.c", f"{headers}int main(void) {{ {loop} }}")
    record = watched(project, watch='"w.c"')
    assert [text in each.message for each in record.cases if each.fails] == [True]


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ('["sleep", "0.3"]', "must keep working"),
        ('["sleep", "99"]', "did no work"),
        ('["sh", "-c", "timeout 2.4 sh -c \'while :; do :; done\'; sleep 99"]', "did no work"),
    ],
)
def test_a_program_that_ends_or_stops_working_is_no_evidence(project, command, text):
    record = watched(project, watch=command)
    assert (record.status, text in why(record)) == ("error", True)


@pytest.mark.own_controls
def test_a_static_program_has_gaps_for_its_heap_and_its_controls(project):
    build = '["sh", "-c", "$CC -static serving.c -o {dir}/s && exec {dir}/s"]'
    record = watched(project, watch=build)
    assert statuses(record)["growth/heap"] == "skipped"
    assert "not measured in s" in gaps(record)["not-measured"]
    assert "controls of growth" in gaps(record)["unwatched"]


def test_too_short_a_run_is_a_gap(project):
    watched = project.write("a.c", "int main(void) { for (volatile int i = 0;; i = !i); }")
    project.matrix(f'[tasks.t]\nkind = "reliability"\nwatch = "{watched.name}"')
    assert "too short to tell a trend" in gaps(project.run("t", "--seconds", "1"))["not-measured"]


@pytest.mark.quick
def test_watch_and_probe_exclude_each_other(project):
    with pytest.raises(ConfigError, match="takes the place of `probe`"):
        load(project.matrix('[tasks.t]\nkind = "reliability"\nwatch = "a.c"\nprobe = "b.c"'))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("shape", "verdict"),
    [
        (lambda t: 10**9 + t // 9, "grows"),
        (lambda t: t * 3 + t % 7 * 5, "grows"),
        (lambda t: t if t < 97 else 0, "grows"),
        (lambda t: min(t, 45), "steady"),
        (lambda t: t % 13, "steady"),
        (lambda t: t % 40, "steady"),
        (lambda t: t > 70, "steady"),
        (lambda t: min(t, 70), "unsure"),
        (lambda t: int(1000 * (1 - math.exp(-t / 25))), "unsure"),
        (lambda t: 1 << (t + 1).bit_length(), "unsure"),
    ],
)
def test_trend(shape, verdict):
    assert trend.of([shape(t) for t in range(100)]).value == verdict


@pytest.mark.quick
def test_what_doubles_is_never_steady():
    for length in range(60, 400):
        doubling = [10**6 + (1 << (t + 1).bit_length()) for t in range(length)]
        assert trend.of(doubling) is not trend.Trend.STEADY, length


@pytest.mark.quick
def test_noise_is_hardly_ever_growth():
    chance = random.Random(1)
    series = ([chance.randrange(10**6) for _ in range(50)] for _ in range(3000))
    assert sum(trend.of(each) is trend.Trend.GROWS for each in series) <= 1
