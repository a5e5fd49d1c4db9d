"""The history of a count leaves the function that is at fault."""

import pytest

from heaps.samples import COUNTED, DESCRIBED_COUNTS, OF_COUNTED, outcomes, run
from sanmatrix.reports import failure_text
from support import documented

USERS = """
static void sound(struct box *box) { keep(box); drop(box); }
static void in_bulk(struct box *box) { keep_many(2, box); drop(box); drop(box); }
static void greedy(struct box *box) { keep(box); }
static void hasty(struct box *box) { keep(box); drop(box); drop(box); }
static void deep(struct box *box, unsigned way) {
  keep(box);
  if (way > 1 && way % 2) deep(box, way / 2);
  if (way > 1 && way % 2 == 0) deep(box, way / 2);
  drop(box);
}
static void all(struct box *box, unsigned times) {
  for (unsigned way = 0; way < times; way++) sound(box), in_bulk(box), deep(box, way);
}
"""
PROGRAMS = {
    "over": "struct box *a = box_new(); keep(a); all(a, 40000); hasty(a); drop(a); drop(a);",
    "under": "struct box *a = box_new(); all(a, 9); greedy(a); drop(a);",
    "right": """static struct box constant = {-1}; struct box *a = box_new(); all(a, 9); drop(a);
        keep(NULL); keep((void *)5); keep(&constant); drop(NULL);""",
}


def shown(case):
    return "\n".join(failure_text.history(case.findings[0]))


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_the_calls_that_balance_are_hidden_even_after_a_million(project, opt):
    record, cases = run(project, COUNTED, OF_COUNTED + USERS, PROGRAMS, DESCRIBED_COUNTS, opt=opt)
    wanted = {"over": "heap-use-after-free", "under": "memory-leak", "right": "passed"}
    assert (outcomes(cases), record.gaps) == (wanted, [])
    for name, culprit in (("over", "hasty"), ("under", "greedy")):
        named = [
            each
            for each in ("sound", "in_bulk", "deep", "hasty", "greedy")
            if each in shown(cases[name])
        ]
        assert named == [culprit]
        assert len(shown(cases[name]).splitlines()) < 12
    assert all(line.strip() in shown(cases["over"]) for line in documented("history").splitlines())
    (whole,) = cases["over"].findings[0].history
    assert (whole.rises > 600_000, whole.falls - whole.rises) == (True, 2)


def test_the_page_unfolds_the_tree(project):
    run(project, COUNTED, OF_COUNTED + USERS, {"under": PROGRAMS["under"]}, DESCRIBED_COUNTS)
    project.cli("report")
    page = (project.root / "build/report/index.html").read_text()
    folded = page.partition('class="history"')[2].partition("<details><summary>")[2]
    assert folded.startswith('<code class="dim">+0 ')
    assert "in_bulk" in folded


INLINE = """
declare ptr @malloc(i64)
declare void @free(ptr)
define ptr @make(i64 %size) {
  %whole = add i64 %size, 8
  %head = call ptr @malloc(i64 %whole)
  store i64 1, ptr %head
  %object = getelementptr i8, ptr %head, i64 8
  ret ptr %object
}
define void @sound(ptr %object) {
  %at = getelementptr i8, ptr %object, i64 -8
  %count = load volatile i64, ptr %at
  %more = add i64 %count, 1
  store volatile i64 %more, ptr %at
  store volatile i64 %count, ptr %object
  atomicrmw sub ptr %at, i64 1 monotonic
  ret void
}
define void @greedy(ptr %object) {
  %at = getelementptr i8, ptr %object, i64 -8
  atomicrmw add ptr %at, i64 1 monotonic
  ret void
}
define i32 @main() {
  %object = call ptr @make(i64 8)
  call void @sound(ptr %object)
  call void @greedy(ptr %object)
  ret i32 0
}
"""


@pytest.mark.parametrize("more", ["", 'allocate = "make(size)"'])
def test_the_writes_to_a_count_are_shown_where_ir_changes_it_inline(project, more):
    project.write("t/a.ll", INLINE)
    _, cases = run(project, "", "", {}, f"[heaps.h]\ncount_at = -8\n{more}", opt="O2")
    assert "+1 main at a.ll:28 > greedy at a.ll:22" in shown(cases["a"])
    assert "sound" not in shown(cases["a"])
