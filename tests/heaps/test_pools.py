"""A described pool gives the findings that malloc gives, and no others."""

import subprocess

import pytest

from heaps.samples import BINS, DESCRIBED_BINS, OF_BINS, PRELUDE, outcomes, run, stacks
from support import gaps, slow, why

HELPERS = """
__attribute__((noinline)) static char *made(size_t size) { return take(size); }
__attribute__((noinline)) static void ended(void *object, size_t size) { give(object, size); }
static void *volatile global;
"""
PROGRAMS = {
    "past": "volatile char *a = made(32), *b = made(32); a[32] = *b;",
    "before": "volatile char *a = made(16), *b = made(16); b[-1] = *a;",
    "padding": "volatile char *a = made(1), *b = made(16); b[-1] = *a;",
    "copied": 'char *a = made(5); strcpy(a, getenv("PATH"));',
    "stale": "volatile char *a = made(8); ended((void *)a, 8); global = made(8); *a = 1;",
    "twice": "void *a = made(8); ended(a, 8); give(a, 8);",
    "part": "char *a = made(24); ended(a + 8, 16);",
    "moved": "volatile char *a = made(1); global = grow((void *)a, 1, 2); *a = 1;",
    "boasted": "global = grow(made(8), 9, 100);",
    "large": "volatile char *a = made(999); ended((void *)a, 999); *a = 1;",
    "lost": "global = made(8); void **a = (void **)made(8); *a = made(8); *(void **)*a = a;",
    "right": """void **a = (void **)made(8); global = a; *a = malloc(1);
        for (size_t i = 0; i < 60000; i++) {
          size_t size = 1 + i % 400;
          char *b = grow(memset(take(size), 7, size), size, size + 40);
          assert(b[size - 1] == 7);
          b[size + 39] = 0;
          give(b, size + 40);
        }""",
}


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_each_bug_in_a_pool_is_found_with_its_stacks(project, opt):
    record, cases = run(project, BINS, OF_BINS + HELPERS, PROGRAMS, DESCRIBED_BINS, opt=opt)
    assert outcomes(cases) == {
        **dict.fromkeys(("past", "before", "padding", "copied", "boasted"), "heap-buffer-overflow"),
        **dict.fromkeys(("stale", "moved", "large"), "heap-use-after-free"),
        "twice": "double-free",
        "part": "bad-free",
        "lost": "memory-leak",
        "right": "passed",
    }
    assert record.gaps == []
    said = {name: case.findings[0].access for name, case in cases.items() if case.findings}
    assert said["past"] == "write of 1 byte, 0 bytes after a 32-byte block, in the heap bins"
    assert "1 byte before a 16-byte block" in said["before"]
    assert "8 bytes inside of a 24-byte block" in said["part"]
    assert "of a 1-byte block" in said["moved"]
    assert stacks(cases["moved"])["freed by a move"] == "main"
    # Of a lost cycle, one object is the leak.
    assert [each.message[:26] for each in cases["lost"].findings] == ["Direct leak of 8 byte(s) i"]
    if opt == "O0":
        assert stacks(cases["stale"]) == {"used": "main", "freed": "ended", "allocated": "made"}
        assert stacks(cases["twice"]) == {
            "freed again": "main",
            "freed": "ended",
            "allocated": "made",
        }


def test_a_block_that_only_a_dead_object_of_a_static_pool_points_to_is_a_leak(project):
    heap = BINS.replace("*fresh;", "memory[4096], *fresh = memory;")
    body = "for (int i = 0; i < 9; i++) { void **a = take(32); a[2] = malloc(1); %s give(a, 32); }"
    _, cases = run(
        project, heap, OF_BINS, {"a": body % "", "b": body % "free(a[2]);"}, DESCRIBED_BINS
    )
    assert outcomes(cases) == {"a": "memory-leak", "b": "passed"}


def test_an_empty_object_is_a_gap(project):
    record, _ = run(project, BINS, OF_BINS, {"a": "grow(take(1), 1, 0); take(0);"}, DESCRIBED_BINS)
    assert "heaps.bins: its empty objects are not checked" in gaps(record)["own-allocator"]


def test_a_leak_is_found_in_a_projects_own_build_too(project):
    project.write(
        "t.c", f"{PRELUDE}{BINS}int main(void) {{ give(grow(take(1), 1, 2), 2); take(9); }}"
    )
    project.command("$CC t.c -o {dir}/t", DESCRIBED_BINS)
    ((finding,),) = [case.findings for case in project.run().cases]
    assert (finding.kind, finding.function, finding.access) == (
        "memory-leak",
        "main",
        "in the heap bins",
    )


SLOTS = """
enum { SLOT = 32, SLOTS = 4 };
static _Alignas(16) char memory[SLOTS][SLOT];
static char used[SLOTS];
jmp_buf out;
void *slot_take(size_t count, size_t size) {
  if (count == 77) longjmp(out, 1);
  for (int i = 0; i < SLOTS && count * size <= SLOT; i++)
    if (!used[i]) return used[i] = 1, memory[i];
  return NULL;
}
void slot_give(void *object) { if (object) used[((char *)object - *memory) / SLOT] = 0; }
void slot_finish(void *object) { assert(*(char *)object == 5); slot_give(object); }
int slots_in_use(void) { return used[0] + used[1] + used[2] + used[3]; }
"""


def test_a_small_pool_gives_way_and_a_jump_leaves_it_followed(project):
    declared = """void *slot_take(size_t, size_t), slot_give(void *), slot_finish(void *);
        int slots_in_use(void); extern jmp_buf out;"""
    programs = {
        "full": """for (int i = 0; i < 99; i++) slot_give(memset(slot_take(2, 4), 1, 8));
            void *whole = memset(slot_take(4, 8), 1, 32); slot_give(whole); slot_give(NULL);
            assert(!slot_take(5, 8) && !slots_in_use());""",
        "jumps": """static void deeper(void) { volatile char *a = slot_take(3, 2); a[6] = 0; }
            int main(void) { if (!setjmp(out)) slot_take(69, 2); deeper(); }""",
        "finished": "volatile char *a = slot_take(1, 8); *a = 5; slot_finish((void *)a); return *a;",
    }
    tables = """[heaps.slots]
        allocate = "slot_take(count, size)"
        free = "slot_give(object)"
        destroy = "slot_finish(object)"
        settle = "slots_in_use()"
        """
    _, cases = run(project, SLOTS, declared, programs, tables)
    assert outcomes(cases) == {
        "full": "passed",
        "jumps": "heap-buffer-overflow",
        "finished": "heap-use-after-free",
    }


HEADED = """
struct head { size_t room, note; };
static _Alignas(16) char memory[1 << 16];
static size_t used;
void *block(size_t size) {
  struct head *head = (struct head *)(memory + used);
  *head = (struct head){(size + 63) / 64 * 64, 0};
  used += sizeof *head + head->room;
  return head + 1;
}
size_t room_of(void *object) { return ((struct head *)object)[-1].room; }
void *reblock(void *object, size_t size, int movable) {
  if (size <= room_of(object)) return object;
  if (!movable) return NULL;
  struct head *other = memcpy(block(size), object, room_of(object));
  other[-1].note = ((struct head *)object)[-1].note;
  return other;
}
"""


def test_a_move_keeps_a_header_and_heeds_a_ban_and_the_redzone_is_no_room(project):
    declared = "void *block(size_t), *reblock(void *, size_t, int); size_t room_of(void *);"
    programs = {
        "header": "size_t *a = block(8); a[-1] = 7; size_t *b = reblock(a, 9, 1); assert(b != a && b[-1] == 7);",
        "banned": """char *a = block(8); assert(reblock(a, 9, 0) == a); a[8] = 1;
            assert(!reblock(a, 999, 0)); a[8] = 2;""",
        "refused": "volatile char *a = block(8); assert(!reblock((void *)a, 999, 0)); a[8] = 2;",
        "room": "char *a = block(10); assert(room_of(a) == 10); memset(a, 0, room_of(a));",
    }
    tables = """[heaps.blocks]
        allocate = "block(size)"
        reallocate = "reblock(object, size, may_move)"
        size_of = "room_of(object)"
        """
    _, cases = run(project, HEADED, declared, programs, tables)
    assert outcomes(cases) == dict.fromkeys(programs, "passed") | {
        "refused": "heap-buffer-overflow"
    }


ARENA = """
struct arena { char *next, *first; };
struct span { char *at; long length; };
__attribute__((always_inline)) static inline void *bump(struct span why, struct arena *arena, int size) {
  return (arena->next += (size + 7) & ~7) - ((size + 7) & ~7);
}
static inline void rewind_all(struct arena *arena) { arena->next = arena->first; }
static inline struct arena over(void *memory) { return (struct arena){memory, memory}; }
#define BUMP(arena, size) ((volatile char *)bump((struct span){0}, &arena, size))
static _Alignas(8) char one[999], other[999];
"""


@pytest.mark.parametrize("opt", [slow("O0"), "O2"])
def test_an_inlined_arena_ends_only_its_own_objects_and_leaves_no_poison_behind(project, opt):
    mapping = "mmap(page, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)"
    programs = {
        "reset": "struct arena a = over(one); volatile char *p = BUMP(a, 4); rewind_all(&a); *p = 1;",
        "apart": """struct arena a = over(one), b = over(other); volatile char *p = BUMP(a, 4);
            for (int i = 1; i < 99; i++) BUMP(b, i)[i - 1] = 1, rewind_all(&b);
            *p = 1;""",
        "unmapped": f"""char *page = 0; struct arena a = over(page = {mapping}); BUMP(a, 4);
            munmap(page, 4096); page = {mapping}; rewind_all(&a); memset(page, 1, 4096);""",
        "nested": """struct arena a = over(one); char *part = take(200); struct arena b = over(part);
            BUMP(b, 3); give(part, 200); rewind_all(&b); give(memset(take(200), 1, 200), 200);""",
        "local": "_Alignas(8) char here[1 << 17]; struct arena a = over(here); BUMP(a, 4);",
    }
    tables = '[heaps.arena]\nallocate = "bump(_, arena, size)"\nreset = "rewind_all(arena)"\n'
    record, cases = run(project, BINS, ARENA + OF_BINS, programs, tables + DESCRIBED_BINS, opt=opt)
    assert outcomes(cases) == dict.fromkeys(programs, "passed") | {"reset": "heap-use-after-free"}
    assert "freed in a reset" in stacks(cases["reset"])
    assert list(gaps(record)) == ["own-allocator"]
    assert "heaps.arena: its objects on a stack are not checked" in gaps(record)["own-allocator"]


def test_a_heaps_own_code_may_touch_its_dead_objects_but_not_a_freed_block_of_malloc(project):
    heap = BINS + "int peek(volatile char *at) { return *at; }"
    programs = {
        "dead": "char *a = take(8); *a = 0; give(a, 8); return peek(a);",
        "freed": "char *a = malloc(8); free(a); return peek(a);",
    }
    tables = DESCRIBED_BINS + 'inside = "heap.c"'
    _, cases = run(project, heap, OF_BINS + "int peek(char *);", programs, tables)
    assert outcomes(cases) == {"dead": "passed", "freed": "heap-use-after-free"}
    assert stacks(cases["freed"])["used"] == "peek"


def test_a_free_of_what_the_heap_did_not_hand_out_is_a_gap(project):
    programs = {"a": "static long other[8]; give(take(8), 8); give(other, 8);"}
    record, _ = run(project, BINS, OF_BINS, programs, DESCRIBED_BINS)
    assert any("an address to free that is foreign" in gap.message for gap in record.gaps)


def test_a_helper_that_is_not_inside_gets_the_cure(project):
    heap = """char memory[99]; void wipe(char *at) { *at = 0; }
        void *only(size_t size) { wipe(memory); return memory; }
        void none(void) {}"""
    tables = '[heaps.h]\nallocate = "only(size)"\nreset = "none()"'
    programs = {"a": "only(8); none(); only(8);"}
    _, cases = run(project, heap, "void *only(size_t), none(void);", programs, tables)
    assert "add it to the heap's `inside`" in cases["a"].findings[0].cure


def test_threads_share_a_pool_that_its_callers_lock(project):
    programs = {
        "a": """static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
            static void *work(void *unused) {
              for (size_t i = 0, size; size = 1 + i % 200, i < 30000; i++) {
                pthread_mutex_lock(&lock); char *a = take(size); pthread_mutex_unlock(&lock);
                memset(a, 1, size); free(malloc(size));
                pthread_mutex_lock(&lock); give(grow(a, size, 9), 9); pthread_mutex_unlock(&lock);
              }
              return unused;
            }
            int main(void) {
              pthread_t each[4];
              for (int i = 0; i < 4; i++) pthread_create(each + i, 0, work, 0);
              for (int i = 0; i < 4; i++) pthread_join(each[i], 0);
            }"""
    }
    record, _ = run(project, BINS, OF_BINS, programs, DESCRIBED_BINS, timeout=60)
    assert (record.status, [gap.kind for gap in record.gaps]) == ("passed", ["no-race-check"])


def test_a_prebuilt_heap_is_followed_at_its_callers_and_a_table_at_the_definition(project, tools):
    project.write("lib.c", PRELUDE + BINS.replace("memset(first, 0, size)", "first"))
    subprocess.run([tools.llvm.tool("clang"), "-c", "lib.c"], cwd=project.root, check=True)
    heap = "static char memory[99]; static void *hidden(size_t size) { return memory; }\n"
    heap += "void *(*const table[])(size_t) = {hidden};"
    programs = {
        "stale": "volatile char *a = grow(take(8), 8, 70); give((void *)a, 70); *a = 1;",
        "table": "extern void *(*const table[])(size_t); ((volatile char *)table[0](8))[8] = 1;",
    }
    tables = DESCRIBED_BINS + '[heaps.other]\nallocate = "hidden(size)"'
    _, cases = run(project, heap, OF_BINS, programs, tables, sources=["lib.o"])
    assert outcomes(cases) == {"stale": "heap-use-after-free", "table": "heap-buffer-overflow"}
    assert stacks(cases["stale"]) == dict.fromkeys(("used", "freed", "allocated"), "main")


def test_methods_are_followed_in_cxx_and_in_rust(project):
    project.write(
        "t/a.cpp",
        """namespace vm { template <int N> struct Pool {
          alignas(8) char bytes[N]; int used = 0;
          void *take(unsigned long size) { if (size > N) throw 1; return bytes + (used += size) - size; }
        }; }
        static vm::Pool<256> pool;
        int main() { try { pool.take(999); } catch (int) {} ((volatile char *)pool.take(8))[8] = 1; }
        """,
    )
    project.write(
        "t/b.rs",
        """struct Pool { bytes: Vec<u64>, used: usize }
        impl Pool {
            #[inline(always)]
            fn take(&mut self, size: usize) -> *mut u8 {
                self.used += size;
                self.bytes.as_mut_ptr().cast::<u8>().wrapping_add(self.used - size)
            }
        }
        fn main() {
            let mut pool = Pool { bytes: vec![0; 99], used: 0 };
            unsafe { pool.take(8).add(8).write_volatile(1) }
        }
        """,
    )
    tables = '[heaps.pool]\nallocate = "Pool::take(pool, size)"'
    record, cases = run(project, "", "", {}, tables, opt="O2")
    assert outcomes(cases) == dict.fromkeys("ab", "heap-buffer-overflow"), why(record)


def test_irsan_knows_the_bounds_of_an_object_whose_size_leaves_out_its_header(project):
    program = """declare ptr @take(i64)
        define ptr @cell(i64 %size) {{
          %whole = add i64 %size, 8
          %object = call ptr @take(i64 %whole)
          ret ptr %object
        }}
        define i32 @use(ptr dereferenceable({}) %object) {{ ret i32 0 }}
        define i32 @main() {{
          %object = call ptr @cell(i64 8)
          %code = call i32 @use(ptr %object)
          ret i32 %code
        }}"""
    project.write("t/right.ll", program.format(16))
    project.write("t/wrong.ll", program.format(24))
    tables = '[heaps.cells]\nallocate = "cell(size) = size + 8"'
    _, cases = run(project, BINS, "", {}, tables, sanitizer="irsan")
    assert outcomes(cases) == {"right": "passed", "wrong": "false-bound"}


@pytest.mark.parametrize("leaks", [True, slow(False)])
def test_watch_sees_objects_pile_up_in_a_pool(project, leaks):
    body = (
        f"for (;; usleep(2000)) {{ give(grow(take(9), 9, 99), 99); if ({int(leaks)}) take(64); }}"
    )
    project.write("serve.c", f"{PRELUDE}{BINS}int main(void) {{ {body} }}")
    project.matrix(f'[tasks.t]\nkind = "reliability"\nwatch = "serve.c"\n{DESCRIBED_BINS}')
    found = [f for case in project.run("t", "--seconds", "2").cases for f in case.findings]
    assert [each.kind for each in found] == ["memory-growth"] * leaks


def test_a_dead_object_stays_dead_beside_the_next_one(project):
    project.write(
        "pool.c",
        """
        static char all[4096];
        static unsigned long top;
        void *take(unsigned long size) { top += (size + 15) & ~15UL; return all + top - ((size + 15) & ~15UL); }
        void drop(void *object) {}
        """,
    )
    main = "void *take(unsigned long), drop(void *); int main(void) { char *a = take(16); drop(a); char *b = take(16); %s; drop(b); }"
    for name, body in {"stale": "*a = 1", "twice": "drop(a)", "right": "*b = 1"}.items():
        project.write(f"t/{name}.c", main % body)
    project.programs(
        'sources = "pool.c"\n[heaps.p]\nallocate = "take(size)"\ndestroy = "drop(object)"'
    )
    found = {c.id: [f.kind for f in c.findings] for c in project.run().cases}
    assert found == {
        "t/stale.c": ["heap-use-after-free"],
        "t/twice.c": ["double-free"],
        "t/right.c": [],
    }
