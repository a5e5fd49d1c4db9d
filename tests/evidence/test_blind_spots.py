"""What LLVM's sanitizers pass over by themselves is a finding here."""

import sys
from pathlib import Path

import pytest

from support import case, gaps, slow, statuses, why

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the plugin and the witness")

CPU = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
TOP = """\
#include <fcntl.h>
#include <set>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <string>
#include <unistd.h>
#include <wchar.h>
__attribute__((weak)) char weak[5];
alignas(64) char aligned[5];
inline char shared[5];
inline constexpr char table[5] = "abcd";
inline char *local() { static char own[5]; return own; }
template <int N> struct Box { static inline char bytes[N]; };
char *other();
char *first = other();
volatile double sum;
__attribute__((noinline)) void read(const volatile char *bytes, int at) { sum = bytes[at]; }
char *digits(int over) { return (char *)memcpy(malloc(4), over ? "1234" : "123", 4); }
"""
OTHER = "inline char shared[5];\nchar *other() { return shared; }\n"
IN_A_GLOBAL = ["weak", "aligned", "shared", "table", "local()", "Box<5>::bytes", "other()"]
IN_A_CALL = [
    "sum = strtod(p = digits(OVER), 0)",
    "sum = atof(p = digits(OVER))",
    "char *end; sum = strtoul(p = digits(OVER), &end, 16); if (end != p + 3) abort()",
    'char *rest; sum = !strtok_r(p = digits(OVER), ",", &rest); sum = !strtok_r(0, ",", &rest)',
    'int i; sum = sscanf(p = digits(OVER), "%d", &i)',
    'printf("%d%% %*.*s %-.*s", 1, 2, -1, "ab", 4 + OVER, p = digits(1))',
    "p = digits(0); sum = *wmemset((wchar_t *)p, 1, 1 + OVER)",
    'p = digits(0); sum = *wmemcpy((wchar_t *)p, L"ab", 1 + OVER)',
]


@pytest.mark.parametrize("opt", ["O0", slow("O2")])
def test_asan_guards_each_global_and_sees_into_more_of_the_library(project, opt):
    bodies = {f"read({name}, 4 + OVER)": "global-buffer-overflow" for name in IN_A_GLOBAL}
    bodies["sum = *(volatile char *)(aligned + 4 + OVER)"] = "global-buffer-overflow"
    bodies |= dict.fromkeys(IN_A_CALL, "heap-buffer-overflow")
    string = "auto *s = new std::string(); if (OVER) delete s; s->reserve(99); if (!OVER) delete s"
    erased = "std::set<int> s{1, 2}; auto i = s.begin(); if (OVER) s.erase(i); sum = ++i == s.end()"
    lock = (
        "auto *m = (pthread_mutex_t *)calloc(1, sizeof(pthread_mutex_t)); pthread_mutex_lock(m);"
        "if (OVER) free(m); pthread_mutex_unlock(m); if (!OVER) free(m)"
    )
    closed = 'FILE *f = tmpfile(); if (OVER) fclose(f); fprintf(f, "%d", 1); if (!OVER) fclose(f)'
    path = "char *s = digits(0); if (OVER) free(s); sum = %s; if (!OVER) free(s)"
    paths = [path % call for call in ("open(s, O_RDONLY)", "access(s, R_OK)", 'rename("", s)')]
    bodies |= dict.fromkeys((string, erased, lock, closed, *paths), "heap-use-after-free")
    for number, body in enumerate(bodies):
        main = f"int main(int n, char **) {{ char *p = 0; {body.replace('OVER', '1')}; free(p); }}"
        project.write(f"t/{number}.cpp", TOP + main)
    right = "".join(f"{{ char *p = 0; {b.replace('OVER', '0')}; free(p); }}" for b in bodies)
    project.write("t/right.cpp", f"{TOP}int main() {{ {right} return other() != shared; }}")
    project.write("other.cpp", OTHER)
    project.programs('sources = "other.cpp"', opt=opt)
    record = project.run()
    found = [[f.kind for f in case(record, f"t/{n}.cpp").findings] for n in range(len(bodies))]
    assert found == [[kind] for kind in bodies.values()], why(record)
    assert (case(record, "t/right.cpp").status, record.gaps) == ("passed", [])
    assert "global 'aligned' of 5 bytes" in case(record, "t/1.cpp").findings[0].access


THREADS = """\
#include <threads.h>
static mtx_t lock;
static cnd_t done;
static once_flag once = ONCE_FLAG_INIT;
static int count, step;
static void start(void) { step = 1; }
static int work(void *unused) {
  call_once(&once, start);
  LOCK(mtx_lock(&lock));
  count += step;
  cnd_signal(&done);
  LOCK(mtx_unlock(&lock));
  return 7;
}
int main(void) {
  thrd_t one, other;
  int code;
  mtx_init(&lock, mtx_plain), cnd_init(&done);
  thrd_create(&one, work, 0), thrd_create(&other, work, 0);
  LOCK(mtx_lock(&lock); while (count < 2) cnd_wait(&done, &lock); mtx_unlock(&lock));
  count++;
  thrd_join(one, &code), thrd_join(other, 0);
  return code != 7;
}
"""


@pytest.mark.parametrize("sanitizer", ["tsan", "msan"])
def test_the_threads_of_c11_are_followed(project, sanitizer):
    project.write("t/right.c", "#define LOCK(x) x\n" + THREADS)
    project.write("t/race.c", "#define LOCK(x)\n" + THREADS)
    project.programs(sanitizer=sanitizer)
    record = project.run()
    assert case(record, "t/right.c").status == "passed", why(record)
    kinds = {each.kind for each in case(record, "t/race.c").findings}
    assert kinds == ({"data-race"} if sanitizer == "tsan" else set())


def test_tsan_sees_into_a_string(project):
    top = "#include <string>\n#include <thread>\nstd::string s;\n"
    main = "int main() { std::thread t([] { s.push_back(1); }); %s; s.push_back(2); %s; }"
    project.write("t/race.cpp", top + main % ("", "t.join()"))
    project.write("t/right.cpp", top + main % ("t.join()", ""))
    project.programs(sanitizer="tsan")
    assert statuses(project.run()) == {"t/race.cpp": "finding", "t/right.cpp": "passed"}


def test_ubsan_stops_at_a_broken_precondition_of_the_library(project):
    main = (
        "#include <optional>\nint main(int n, char **) { std::optional<int> o = 0; %s return *o; }"
    )
    project.write("t/empty.cpp", main % "if (n) o.reset();")
    project.write("t/full.cpp", main % "")
    project.programs(sanitizer="ubsan", opt="O2")
    record = project.run()
    assert [each.is_red for each in record.cases] == [True, False], why(record)


def test_a_cell_of_tsan_without_a_second_thread_says_so(project):
    project.write("t/a.c", "int main(void) { return 0; }")
    project.programs(sanitizer="tsan")
    assert "a second thread: no program started one" in gaps(project.run())["not-run"]
    project.write("t/b.cpp", "#include <thread>\nint main() { std::thread([] {}).join(); }")
    assert project.run().gaps == []


def test_an_index_into_a_weak_global_that_gets_no_redzone_is_a_gap(project):
    project.write(
        "t/a.ll",
        """
        @pair = weak global { i32, i32 } zeroinitializer
        define i32 @main(i32 %n) {
          %at = getelementptr i32, ptr @pair, i32 %n
          %read = load volatile i32, ptr %at
          ret i32 %read
        }
        """,
    )
    project.programs()
    record = project.run()
    assert "a global that has no redzone" in "".join(gaps(record).values()), why(record)


@pytest.mark.parametrize("opt", ["O0", slow("O2")])
def test_an_empty_block_has_no_byte(project, opt):
    main = "#include <stdlib.h>\nint main(int n, char **) { auto *p = (volatile char *)%s; }"
    project.write("t/malloc.cpp", main % "malloc(n - 1); p[0] = 1")
    project.write("t/calloc.cpp", main % "calloc(4, n - 1); p[0] = 1")
    project.write("t/new.cpp", main % "new char[n - 1]; p[0] = 1")
    grown = "malloc(n - 1); p = (char *)realloc((void *)p, n); p[0] = 1; free((void *)p)"
    project.write("t/right.cpp", main % f"{grown}; p = new char[n]; p[0] = 1; delete[] p")
    project.programs(opt=opt)
    found = {c.id: [f.kind for f in c.findings] or c.status for c in project.run().cases}
    assert found.pop("t/right.cpp") == "passed"
    assert list(found.values()) == [["heap-buffer-overflow"]] * 3


def test_tsan_sees_an_access_of_any_size(project):
    main = """#include <pthread.h>
    typedef float wide __attribute__((vector_size(32)));
    %s shared[2];
    void *add(void *at) { shared[(long)at] += 1; return 0; }
    int main(void) { pthread_t t; pthread_create(&t, 0, add, 0); add((void *)%d); return pthread_join(t, 0); }
    """
    project.write("t/vector.c", main % ("wide", 0))
    project.write("t/long.c", main % ("long double", 0))
    project.write("t/right.c", main % ("wide", 1))
    project.programs(sanitizer="tsan")
    found = {"t/vector.c": "finding", "t/long.c": "finding", "t/right.c": "passed"}
    assert statuses(project.run()) == found


def test_a_local_of_ir_ends_with_its_lifetime_although_its_address_stays(project):
    start, end = (f"call void @llvm.lifetime.{x}.p0(i64 4, ptr %a)\n" for x in ("start", "end"))
    main = "define i32 @main() {{\n%a = alloca i32\n{}{}{}ret i32 0\n}}"
    project.write("t/late.ll", main.format(start, end, "store i32 1, ptr %a\n"))
    project.write("t/right.ll", main.format(start, "store i32 1, ptr %a\n", end))
    project.programs()
    assert statuses(project.run()) == {"t/late.ll": "finding", "t/right.ll": "passed"}


def test_a_global_that_is_read_before_its_constructor_ran(project):
    project.write("t/a.cpp", "extern int late;\nint early = late + 1;\nint main() {}")
    project.write("late.cpp", "int seed() { return 1; }\nint late = seed();")
    project.programs('sources = "late.cpp"')
    assert [f.kind for f in project.run().cases[0].findings] == ["initialization-order-fiasco"]


@pytest.mark.skipif(" avx2 " not in CPU, reason="needs AVX2")
def test_asan_checks_each_lane_of_avx_that_is_on(project):
    main = """#include <immintrin.h>
    #include <stdlib.h>
    volatile __m256i kept;
    int main(int n, char **v) {
      int *p = calloc(4, 4);
      __m256i on = _mm256_setr_epi32(-1, -1, -1, -1, -%d, 0, 0, 0);
      %s;
      free(p);
    }"""
    calls = {
        "load": "kept = _mm256_maskload_epi32(p, on)",
        "store": "_mm256_maskstore_epi32(p, on, on)",
        "unaligned": "kept = _mm256_lddqu_si256((void *)(on[2] ? p : (int *)v))",
        "gather": "kept = _mm256_mask_i32gather_epi32(on, p, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), on, 4)",
    }
    for name, call in calls.items():
        project.write(f"t/{name}.c", main % (1, call))
    project.write("t/right.c", main % (0, ";".join(calls.values())))
    project.programs('flags = ["-mavx2"]')
    assert statuses(project.run()) == {"t/right.c": "passed"} | {
        f"t/{n}.c": "finding" for n in calls
    }


def test_msan_sees_a_count_that_was_never_set_whatever_the_flags_fill_in(project):
    main = "int main(void) { _Atomic int n%s; return n-- == 99; }"
    project.write("t/unset.c", main % "")
    project.write("t/right.c", main % " = 1")
    project.programs('flags = ["-ftrivial-auto-var-init=zero"]', sanitizer="msan")
    assert statuses(project.run()) == {"t/unset.c": "finding", "t/right.c": "passed"}


def test_tsan_sees_a_race_on_a_whole_array(project):
    program = """
    @g = global [3 x i64] zeroinitializer
    declare i32 @pthread_create(ptr, ptr, ptr, ptr)
    declare i32 @pthread_join(i64, ptr)
    define ptr @f(ptr %p) noinline {
      store [3 x i64] [i64 1, i64 2, i64 3], ptr %p
      ret ptr null
    }
    define i32 @main() {
      %t = alloca i64
      call i32 @pthread_create(ptr %t, ptr null, ptr @f, ptr @g)
      call ptr @f(ptr @g)
      %i = load i64, ptr %t
      call i32 @pthread_join(i64 %i, ptr null)
      ret i32 0
    }
    """
    project.write("t/a.ll", program)
    project.programs(sanitizer="tsan")
    assert {each.kind for each in project.run().cases[0].findings} == {"data-race"}


@pytest.mark.parametrize("opt", ["O0", slow("O2")])
def test_the_first_array_of_each_section_has_a_redzone_before_it(project, opt):
    arrays = ["long a[2]", "long a[2] = {1}", "const long a[2] = {1}", 'char *const a[2] = {""}']
    main = "%s; int main(int n, char **v) { return !((volatile long *)a)[%s] && n > 1; }"
    for number, array in enumerate(arrays):
        project.write(f"t/{number}.c", main % (array, "-n"))
        project.write(f"t/right{number}.c", main % (array, "n"))
    project.programs(opt=opt)
    record = project.run()
    found = [[each.access for each in c.findings] or c.status for c in record.cases]
    before = ["read of 8 bytes, 8 bytes before the global 'a' of 16 bytes"]
    assert found == [before] * 4 + ["passed"] * 4, why(record)


def test_a_common_array_whose_address_goes_elsewhere_is_a_gap(project):
    program = """
    @text = %s global [4 x i8] zeroinitializer
    declare i32 @atoi(ptr)
    define i32 @main() {
      %%read = call i32 @atoi(ptr @text)
      ret i32 %%read
    }
    """
    project.write("t/common.ll", program % "common")
    project.write("t/plain.ll", program % "")
    project.programs()
    assert gaps(project.run())["unchecked-promise"].startswith("t/common.ll: ")
