"""A description must be shown to work, and a pool without one is named."""

import pytest

from heaps.samples import BINS, DESCRIBED_BINS, OF_BINS, run
from sanmatrix.errors import ConfigError
from sanmatrix.kinds import load
from support import gaps, why

USES_ALL = "give(grow(take(1), 1, 2), 2);"


def test_a_heap_has_controls_of_its_own_that_can_be_missed(project):
    record, _ = run(project, BINS, OF_BINS, {"a": USES_ALL}, DESCRIBED_BINS)
    names = [f"control/heaps/bins/heap-{kind}" for kind in ("buffer-overflow", "use-after-free")]
    assert [each.id for each in record.controls if "/heaps/" in each.id] == names
    assert (record.status, record.gaps) == ("passed", [])
    declared = OF_BINS + "void __asan_set_error_report_callback(void *);"
    deaf = f"__asan_set_error_report_callback(0); {USES_ALL}"
    record, _ = run(project, BINS, declared, {"a": deaf}, DESCRIBED_BINS)
    assert (record.status, [each.id for each in record.controls if each.is_red]) == (
        "error",
        names,
    )


def test_a_macro_and_wrong_arguments_are_errors_and_an_idle_role_is_a_gap(project):
    tables = """[heaps.bins]
        allocate = ["take(size)", "TAKE(size)"]
        reallocate = "grow(object, size)"
        free = "give(object, size)"
        inside = "absent.c"
        """
    declared = OF_BINS + "\n#define TAKE(size) take(size)\nstatic void *volatile kept;"
    record, _ = run(project, BINS, declared, {"a": "kept = TAKE(1);"}, tables)
    assert record.status == "error"
    assert [each.partition(". ")[0] for each in record.reasons] == [
        'heaps.bins.allocate: "TAKE(size)" matches nothing in the programs that ran',
        'heaps.bins.reallocate: "grow(object, size)" does not fit the arguments or the result of that function',
        'heaps.bins.inside: "absent.c" matches nothing in the programs that ran',
    ]
    assert gaps(record)["not-run"].startswith('heaps.bins.free "give(object, size)": no case used')


def test_a_cell_whose_cases_use_no_heap_is_an_error_unless_it_picks_none(project):
    project.write(
        "planted.c",
        "// sanmatrix: finding heap-buffer-overflow\n"
        + """
        void *take(unsigned long); int main(void) { ((volatile char *)take(1))[1] = 0; }""",
    )
    record, _ = run(project, BINS, "", {"a": ""}, DESCRIBED_BINS, controls="planted.c")
    assert (record.status, why(record)[:25]) == ("error", "no described function ran")
    assert run(project, BINS, "", {"a": ""}, DESCRIBED_BINS, heaps=[])[0].status == "passed"
    assert run(project, BINS, "", {"a": ""}, DESCRIBED_BINS, sanitizer="none")[0].status == "passed"


@pytest.mark.parametrize(("second", "code"), [(USES_ALL, 0), ("", 1)])
def test_one_shard_shows_a_heap_for_all(project, second, code):
    for shard in ("1/2", "2/2"):
        record, _ = run(
            project, BINS, OF_BINS, {"a": "", "b": second}, DESCRIBED_BINS, "--shard", shard
        )
        assert record.status == "passed"
    assert project.cli("report").returncode == code


NO_POOLS = """
struct table { long used; long slots[99]; char text[999]; };
void *checked(size_t size) { static int calls; calls++; char *a = malloc(size + 16); return a + 16; }
void *slot(struct table *t, long index) { t->used++; return t->slots + index; }
char *room(struct table *t, size_t size) { return t->text + (t->used += size) - size; }
"""
SLAB = """
static struct cell { struct cell *next; long value[2]; } cells[99], *spare;
struct cell *cell_new(int kind) {
  for (int i = 0; !cells[1].next && i < 98; i++) cells[98 - i].next = spare, spare = cells + 98 - i;
  struct cell *cell = spare;
  spare = cell->next;
  return cell;
}
void *through(size_t size) { static void *last; return last = take(size); }
"""


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_a_pool_that_is_not_described_is_named_with_a_description_that_works(project, opt):
    declared = """void *through(size_t), *cell_new(int), *checked(size_t), *slot(void *, long);
        char *room(void *, size_t); static long table[999];"""
    body = """for (int i = 0; i < 40; i++) {
          through(24), cell_new(0), free((char *)checked(32) - 16);
          slot(table, i), table[0] = 8 * i, room(table, 8);
        }"""
    heap = BINS + SLAB + NO_POOLS
    record, _ = run(project, heap, declared, {"a": body}, "", opt=opt)
    assert (record.status, {gap.level for gap in record.gaps}) == ("passed", {"said"})
    pasted = sorted(gap.message.partition("\n")[2] for gap in record.gaps)
    assert pasted == [
        '[heaps.cell_new]\nallocate = ["cell_new(_) = 24"]',
        '[heaps.cut]\nallocate = ["cut(size)"]',
    ]
    if opt == "O0":
        record, _ = run(project, heap, declared, {"a": body}, "\n".join(pasted))
        assert (record.status, record.gaps) == ("passed", [])


def test_rusts_own_collections_are_no_pool_of_the_project(project):
    names = ["_ZN9hashbrown4slot17h0123456789abcdefE", "_ZN4mine4slot17h0123456789abcdefE"]
    declared = "".join(f'void *f{i}(size_t) __asm__("{name}");' for i, name in enumerate(names))
    heap = f"#include <stddef.h>\n{declared}" + "".join(
        f"static char m{i}[999]; static size_t u{i};"
        f"void *f{i}(size_t n) {{ return m{i} + ((u{i} += n) - n); }}"
        for i in (0, 1)
    )
    body = "for (int i = 0; i < 40; i++) f0(16), f1(16);"
    record, _ = run(project, heap, declared, {"a": body}, "")
    assert [gap.message.partition(": ")[0] for gap in record.gaps] == ["mine::slot"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('allocate = "take"', "expected a call"),
        ('allocate = "take(size_t size)"', '"size_t size" is no name'),
        ('allocate = "take(n)"', '"n" has no meaning here'),
        ('allocate = "take(bytes)"', "which argument is the `size`"),
        ('allocate = "take(size) = 8"', "only an allocation has a size"),
        ('free = "give(block)"', "which argument is the `object`"),
        ('free = "!give(object)"', "can be negated"),
        ('allocate = "take(size)"\ncollect = "gc(vm)"', '"vm" is no argument of take(size)'),
        ('allocate = "take(a, size)"\nreset = "end(b)"', '"b" is no argument of take(a, size)'),
        ('alocate = "take(size)"', 'Did you mean "allocate"'),
        ("redzone = 8", "a heap has 1 to 63 entries"),
        (
            'inside = "a.c"\n[tasks.u]\nkind = "programs"\ninclude = "*"\nheaps = "g"',
            'unknown heap "g"',
        ),
        (
            'inside = "a.c"\n[tasks.u]\nkind = "programs"\ninclude = "*"\ncollect_every = 1',
            "has `collect`",
        ),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(project, text, said):
    project.programs(f"[heaps.h]\n{text}")
    with pytest.raises(ConfigError) as raised:
        load(project.root / "matrix.toml")
    assert said in str(raised.value)
