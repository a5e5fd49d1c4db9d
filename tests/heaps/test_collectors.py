"""A collector's dead objects are poisoned, and an early collection shows a missing root."""

import pytest

from heaps.samples import outcomes, run, stacks
from support import why

# Cells of two words, which a conservative scan of the stack keeps. A swept one is the next out.
COLLECTOR = """
enum { CELLS = 512, FREE, USED, MARKED };
struct cell { long tag; struct cell *next; };
struct vm { struct cell cells[CELLS], *spare; char *base; int busy, finalised; };
static void sweep(struct vm *vm) {
  for (struct cell *cell = vm->cells; cell < vm->cells + CELLS; cell++) {
    if (cell->tag == USED) vm->finalised += finalise(cell);
    if (cell->tag == USED || !cell->tag) cell->tag = FREE, cell->next = vm->spare, vm->spare = cell;
    if (cell->tag == MARKED) cell->tag = USED;
  }
}
void collect(struct vm *vm, int whole) {
  assert(vm->base && !vm->busy && whole == 1);
  jmp_buf registers;
  __builtin_unwind_init();
  for (struct cell **word = (void *)&registers; (char *)word < vm->base; word++)
    if (*word >= vm->cells && *word < vm->cells + CELLS && ((char *)*word - (char *)vm->cells) % 16 == 0)
      if ((*word)->tag == USED) (*word)->tag = MARKED;
  sweep(vm);
}
struct cell *cell_new(struct vm *vm) {
  if (!vm->spare) vm->base ? collect(vm, 1) : sweep(vm);
  struct cell *cell = vm->spare;
  vm->spare = cell->next;
  *cell = (struct cell){USED};
  return cell;
}
void finish(struct vm *vm) { sweep(vm); }
int is_dead(struct vm *vm, struct cell *cell) { return cell->tag == FREE; }
int is_busy(struct vm *vm) { return vm->busy; }
void start(struct vm *vm, void *base) { cell_new(vm); vm->base = base; }
int each_cell(struct vm *vm, int (*visit)(struct cell *)) {
  int sum = 0;
  for (int i = 0; i < CELLS; i++) sum += visit(vm->cells + i);
  return sum;
}
"""
DECLARED = """
enum { CELLS = 512, FREE, USED };
struct cell { long tag; struct cell *next; };
static struct vm { struct cell cells[CELLS], *spare; char *base; int busy, finalised; } vm;
struct cell *cell_new(struct vm *);
void start(struct vm *, void *), finish(struct vm *), collect(struct vm *, int);
int each_cell(struct vm *, int (*)(struct cell *));
int finalise(struct cell *cell) { return cell->tag == USED; }
static int is_used(struct cell *cell) { return cell->tag == USED; }
static struct cell *volatile unrooted;
__attribute__((noinline)) static void first(void) { unrooted = cell_new(&vm); }
__attribute__((noinline)) static void wipe(void) { volatile long dead[32]; for (int i = 0; i < 32; i++) dead[i] = 0; }
__attribute__((noinline)) static void second(void) { cell_new(&vm); }
#define START start(&vm, __builtin_frame_address(0));
"""
DESCRIBED = """
[heaps.cells]
allocate = "cell_new(vm) = 16"
collect = "collect(vm, 1)"
alive = "!is_dead(vm, object)"
ready = "start(vm, ...)"
locked = "is_busy(vm)"
walk = "each_cell(vm, _)"
inside = "finish"
"""
HEAP = "struct cell; int finalise(struct cell *);" + COLLECTOR
PROGRAMS = {
    "unrooted": "START first(); wipe(); second(); return unrooted->tag;",
    "right": """START struct cell *volatile kept[1] = {cell_new(&vm)}; struct cell *volatile *at = kept;
        for (int i = 0; i < 2000; i++) second(), assert(at[0]->tag == USED);
        vm.busy = 1; second(); vm.busy = 0;
        collect(&vm, 1); assert(each_cell(&vm, is_used) > 0 && vm.finalised > 0);
        second(), second(), finish(&vm);""",
}


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_a_missing_root_dies_at_the_next_allocation_and_a_sound_program_needs_no_option(
    project, opt
):
    record, cases = run(project, HEAP, DECLARED, PROGRAMS, DESCRIBED, collect_every=1, opt=opt)
    assert outcomes(cases) == {"unrooted": "heap-use-after-free", "right": "passed"}, why(record)
    found = stacks(cases["unrooted"])
    assert found["freed in the collection before this allocation"] == "second"
    assert (found["allocated"], record.gaps) == ("first", [])


def test_without_early_collections_an_object_dies_in_the_programs_own(project):
    programs = {
        "unrooted": "START first(); wipe(); second(); assert(unrooted->tag == USED);",
        "swept": "START first(); wipe(); collect(&vm, 1); each_cell(&vm, is_used); return unrooted->tag;",
    }
    _, cases = run(project, HEAP, DECLARED, programs, DESCRIBED)
    assert outcomes(cases) == {"unrooted": "passed", "swept": "heap-use-after-free"}
    assert stacks(cases["swept"])["freed in a collection"] == "main"


def test_a_cell_that_could_force_no_collection_is_an_error(project):
    described = DESCRIBED.replace("collect(vm, 1)", "collect(vm, _)")
    record, _ = run(project, HEAP, DECLARED, {"a": PROGRAMS["right"]}, described, collect_every=1)
    assert (record.status, why(record)[:24]) == ("error", "no collection was forced")
