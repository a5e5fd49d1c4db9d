"""Bodies of `main` for the union sanitizer. Text before a line of `---` goes outside `main`."""

HEADER = """
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <pthread.h>
#include <sys/mman.h>
typedef union U { long l; char s[42]; double d; } U;
typedef union W { long l; unsigned long n; double d; } W;
typedef struct Small { int tag; W as; } Small;
typedef struct Big { int tag; U as; } Big;
struct A { int tag; int x; };
struct B { int tag; float y; };
typedef union F { unsigned low : 4, wide : 20, byte : 8, : 3; int sign : 5; float f; } F;
typedef union E { struct A a; struct B b; long l; } E;
#ifdef __cplusplus
extern "C" {
#endif
void other_file_sets_d(W *);
/* These are built without the sanitizer. */
void plain_sets_l(W *, long);
void plain_keeps(W *);
void plain_sets_kept_l(long);
long plain_calls_back(long (*)(W *));
long plain_passes(long (*)(W));
W *plain_allocates(void);
#ifdef __cplusplus
}
#endif
static volatile double sink __attribute__((unused));
#define USE(value) (sink = (double)(value))
#define OUT_OF_LINE __attribute__((noinline)) static
"""

OTHER_FILE = "void other_file_sets_d(W *w) { w->d = 1; }"
PLAIN = """
static W *kept;
void plain_sets_l(W *w, long l) { w->l = l; }
void plain_keeps(W *w) { kept = w; }
void plain_sets_kept_l(long l) { kept->l = l; }
long plain_calls_back(long (*back)(W *)) {
  W all[600] = {{0}};
  long sum = 0;
  for (int i = 0; i < 600; i++) sum += back(&all[i]);
  return sum;
}
long plain_passes(long (*back)(W)) { W w = {0}; return back(w); }
W *plain_allocates(void) { W *w = (W *)malloc(sizeof *w * 8); w[4].l = 0; return w; }
"""

# In C and in C++.
REPORTED = {
    "anonymous": "struct S { union { long l; char s[42]; double d; }; } s; s.d = 42.0; USE(s.l > 100);",
    "nested_inner": "union { W w; float f; } u; u.w.d = 1; USE(u.w.l);",
    "nested_outer": "union { W w; float f; } u; u.f = 1; USE(u.w.l);",
    "arrayed": "W w[3]; for (int i = 0; i < 3; i++) w[i].l = i; w[1].d = 1; USE(w[1].l);",
    "array_member_read": "U u; u.d = 1; USE(u.s[3]);",
    "array_member_written": "U u; u.s[3] = 1; USE(u.l);",
    "struct_member": "E e; e.a.tag = 1; e.a.x = 2; USE(e.l);",
    "one_type": "union { int a, b; } u; u.a = 1; USE(u.b);",
    "macro": "#define AS_LONG(w) ((w).l)\n---\nW w; w.d = 1; USE(AS_LONG(w));",
    "compound_assignment": "W w; w.d = 1; w.l += 1;",
    "compound_and": "W w; w.d = 1; w.l &= 3;",
    "past_common_sequence": "E e; e.a.tag = 1; e.a.x = 2; USE(e.b.y);",
    "heap": "W *w = (W *)malloc(sizeof *w); w->d = 1; free(malloc(8)); USE(w->l); free(w);",
    "global": "W w;\n---\nw.d = 1; USE(w.l);",
    "cross_file": "W w; w.l = 0; other_file_sets_d(&w); USE(w.l);",
    "cross_file_by_pointer": "void (*volatile f)(W *) = other_file_sets_d; W w; f(&w); USE(w.l);",
    "cross_thread": "static void *run(void *w) { USE(((W *)w)->l); return 0; }\n---\n"
    "W w; w.d = 1; pthread_t t; pthread_create(&t, 0, run, &w); pthread_join(t, 0);",
    "constant_initialiser": "W w = {.d = 1.5}; USE(w.l);",
    "large_constant_initialiser": "Big b = {1, {.d = 1.5}}; USE(b.as.l);",
    "zero_in_a_later_member": "W w = {.d = 0}; USE(w.l);",
    "static_initialiser": "Small table[] = {{0, {.l = 1}}, {1, {.d = 2}}};\n---\nUSE(table[1].as.l);",
    "static_local": "static W w = {.d = 1}; USE(w.l);",
    "typed_copy": "W a; a.d = 1; W b = a; USE(b.l);",
    "typed_assignment": "Big a, b; a.as.d = 1; b.as.l = 0; b = a; USE(b.as.l);",
    "argument": "OUT_OF_LINE long get(W w) { return w.l; }\n---\nW w; w.d = 1; USE(get(w));",
    "argument_in_two_registers": "OUT_OF_LINE long get(Small s) { return s.as.l; }\n---\n"
    "Small s; s.tag = 0; s.as.d = 1; USE(get(s));",
    "argument_in_memory": "OUT_OF_LINE long get(Big b) { return b.as.l; }\n---\nBig b; b.as.d = 1; USE(get(b));",
    "return": "OUT_OF_LINE W make(void) { W w; w.d = 1; return w; }\n---\nW w = make(); USE(w.l);",
    "return_in_two_registers": "OUT_OF_LINE Small make(void) { Small s; s.tag = 0; s.as.d = 1; return s; }\n---\n"
    "Small s = make(); USE(s.as.l);",
    "return_in_memory": "OUT_OF_LINE Big make(void) { Big b; b.as.d = 1; return b; }\n---\nBig b = make(); USE(b.as.l);",
    "whole_member_read": "E e; e.l = 1; struct A a = e.a; USE(a.x);",
    "whole_member_written": "E e; struct A a = {1, 2}; e.a = a; USE(e.l);",
    "bit_field_in_a_struct": "union { struct { unsigned a : 3, b : 5; } bits; unsigned all; } u; u.all = 7; USE(u.bits.b);",
    "masked_and_set": "W w; w.d = 1; w.l = (w.l & 7) | 8;",
    "bit_field_in_a_packed_union": "union __attribute__((packed)) { unsigned a : 24; char c; } u; u.c = 1; sink = u.a;",
    "bit_field_read": "F f; f.f = 1; sink = f.low;",
    "bit_field_written": "F f; f.low = 1; USE(f.f);",
    "bit_field_of_whole_bytes": "F f; f.byte = 1; sink = f.wide;",
    "two_bit_fields": "F f, *p = &f; (p->low) = 1; sink = p->sign;",
    "bit_field_incremented": "F f; f.f = 1; f.wide++;",
    "bit_field_compound_assignment": "F f; f.f = 1; f.low |= 2;",
    "bit_field_of_an_anonymous_union": "struct { int tag; union { long l; int bit : 2; }; } s; s.l = 1; sink = s.bit;",
    "bit_field_in_a_nested_union": "union { F f; long l; } u; u.l = 1; sink = u.f.low;",
    "bit_field_initialiser": "static F f = {.wide = 9};\n---\nUSE(f.f);",
    "local_pointer_to_a_member": "W w; w.d = 1; long *l = &w.l; USE(*l);",
    "sparse_constant_initialiser": "Small all[40] = {{1, {.d = 1}}, {2, {.d = 2}}}; USE(all[1].as.l);",
}
REPORTED_IN_CXX = {
    "template": "template <class T> union V { T t; long l; };\n"
    "template <class T> long pun(T t) { V<T> v; v.t = t; return v.l; }\n---\nUSE(pun(1.0));",
    "bit_field_in_a_template": "template <class T> int low(T &t) { return t.low; }\n---\nF f; f.f = 1; USE(low(f));",
    "bit_field_in_a_method": "struct S { union { long l; int bit : 2; }; int get() { return bit; } };\n---\nS s; s.l = 1; USE(s.get());",
    "lambda": "W w; auto set = [&] { w.d = 1; }; set(); USE([&] { return w.l; }());",
    "constructor": "union V { long l; double d; V(double x) : d(x) {} };\n---\nV v(sink); USE(v.l);",
    "constexpr_constructor": "union V { long l; double d; constexpr V() : d(1) {} };\nV v;\n---\nUSE(v.l);",
    "default_member_initialiser": "struct S { union { long l; double d = 1; }; };\n---\nS s; USE(s.l);",
    "placement_new": "#include <new>\n---\nW w; w.l = 0; new (&w.d) double(1); USE(w.l);",
    "placement_new_of_a_class": "#include <new>\nstruct P { long x; P() : x(1) {} };\n"
    "union V { long l; P p; V() : l(0) {} };\n---\nV v; new (&v.p) P; USE(v.l);",
    "local_reference_to_a_member": "W w; const long &l = w.l; w.d = 1; USE(l);",
    "in_a_vector": "#include <vector>\n---\nstd::vector<W> all(2); all[1].d = 1; USE(all[1].l);",
}

# Zero has the same bytes in every member, so a comparison of values alone would not pass these.
SILENT = {
    "switching": "U u; u.d = 0; USE(u.d); u.l = 0; USE(u.l); u.s[1] = 0; USE(u.s[1]); u.d = 0; USE(u.d);",
    "rest_of_the_active_member": "E e; e.l = 0; e.a.tag = 0; USE(e.a.x);",
    "common_initial_sequence": "E e; e.a.tag = 1; e.a.x = 2; USE(e.b.tag);",
    "address_taken": "W w; long *l = &w.l; w.d = 0; *l = 0; USE(w.l);",
    "cast_of_a_member": "W w; w.d = 1; USE(*(double *)&w.l); USE(((unsigned char *)&w.l)[2]);",
    "bytes": "W w; w.d = 1; for (int i = 0; i < 8; i++) USE(((unsigned char *)&w)[i]);",
    "padding": "union { long l[2]; struct P { char c; long x; } p; } u, v; u.l[0] = u.l[1] = 0;\n"
    "u.p.c = 0; u.p.x = 0; v.p = u.p; USE(v.p.c);",
    "memset": "W w; w.d = 0; memset(&w, 0, sizeof w); USE(w.l);",
    "memset_after_an_initialiser": "W w = {.d = 0}; memset(&w, 0, sizeof w); USE(w.l);",
    "memcpy_of_a_union": "W a, b; a.d = 1; b.d = 1; memcpy(&b, &a, sizeof b); USE(b.l);",
    "memcpy_of_a_member": "E e; struct A a; long l; e.l = 1; memcpy(&a, &e.a, sizeof a); memcpy(&l, &e.b, 8); USE(a.x + l);",
    "memcpy_in_a_macro": "#define COPY(a, b) memmove(&(a), &(b), sizeof(a))\n---\nW a, b; a.d = 1; COPY(b, a); USE(b.l);",
    "copy_between_members_by_pointer": "struct V { int x, y; };\nOUT_OF_LINE void set(struct V *to, const struct V *from) { *to = *from; }\n---\n"
    "union { struct V one; struct V many[1]; } u, v; u.one.x = u.one.y = 1; set(&v.many[0], &u.one); USE(v.many[0].x);",
    "copy_of_an_inner_union_by_pointer": "OUT_OF_LINE void set(W *to, const W *from) { *to = *from; }\n---\n"
    "union { W first, second; } u, v; u.first.l = 1; set(&v.second, &u.first); USE(v.second.l);",
    "realloc": "W *w = (W *)malloc(sizeof *w); w->d = 0; w = (W *)realloc(w, 2 * sizeof *w); USE(w->l); free(w);",
    "reused_heap": "W *w = (W *)malloc(sizeof *w * 8); w[4].d = 0; free(w); w = plain_allocates(); USE(w[4].l); free(w);",
    "reused_mapping": "W *w = (W *)mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); w->d = 0; munmap(w, 4096);\n"
    "w = (W *)mmap(w, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0); USE(w->l);",
    "reused_scope": "for (int i = 0; i < 2; i++) { W w; if (i) USE(w.l); else w.d = 0; }",
    "reused_stack": "static long get(W *w) { return w->l; }\n"
    "OUT_OF_LINE void fill(void) { W w[400]; for (int i = 0; i < 400; i++) w[i].d = 0; USE(w[1].d); }\n---\n"
    "fill(); USE(plain_calls_back(get));",
    "longjmp": "static jmp_buf back;\nstatic long get(W *w) { return w->l; }\n"
    "OUT_OF_LINE void fill(void) { W w[400]; for (int i = 0; i < 400; i++) w[i].d = 0; longjmp(back, 1); }\n---\n"
    "if (!setjmp(back)) fill(); USE(plain_calls_back(get));",
    "short_allocation": "long *pool = (long *)calloc(16, 8); U *a = (U *)pool, *b = (U *)(pool + 1);\n"
    "b->l = 0; a->d = 0; USE(b->l); a->s[0] = 0; USE(b->l); free(pool);",
    "neighbouring_threads": "static union { char a, b; } u[2];\nstatic void *run(void *odd) {\n"
    "for (int i = 0; i < 200000; i++) if (odd) { u[1].a = 0; USE(u[1].a); } else { u[0].b = 0; USE(u[0].b); } return 0; }\n---\n"
    "pthread_t t; pthread_create(&t, 0, run, &t); run(0); pthread_join(t, 0);",
    "handed_to_plain_code": "W w; w.d = 0; plain_sets_l(&w, 0); USE(w.l);",
    "handed_by_pointer": "void (*volatile f)(W *, long) = plain_sets_l; W *w = (W *)malloc(8); w->d = 0; f(w, 0); USE(w->l); free(w);",
    "kept_by_plain_code_that_changes_it": "W w; plain_keeps(&w); w.d = 1; plain_sets_kept_l(5); USE(w.l);",
    "qsort": "static int order(const void *a, const void *b) { const Small *x = (const Small *)a, *y = (const Small *)b;\n"
    "USE(x->tag % 2 ? x->as.d : x->as.l); return x->tag - y->tag; }\n---\n"
    "Small *all = (Small *)malloc(100 * sizeof *all);\n"
    "for (int i = 0; i < 100; i++) { all[i].tag = 99 - i; if (all[i].tag % 2) all[i].as.d = 0; else all[i].as.l = 0; }\n"
    "qsort(all, 100, sizeof *all, order); for (int i = 0; i < 100; i++) USE(i % 2 ? all[i].as.d : all[i].as.l); free(all);",
    "argument_from_plain_code": "static int real;\nOUT_OF_LINE long get(W w) { return real ? (long)w.d : w.l; }\n---\n"
    "W w; w.d = 0; real = 1; USE(get(w)); real = 0; USE(plain_passes(get));",
    "bit_field_store": "union { struct { unsigned a : 3, b : 5; } bits; unsigned all; } u; u.all = 0; u.bits.b = 1; u.bits.a = 0; USE(u.bits.b);",
    "switching_bit_fields": "F f; f.f = 0; f.low = 0; sink = f.low; f.wide = 0; f.wide += 1; --f.wide; sink = f.wide;\n"
    "f.byte = f.wide; sink = f.byte; sink = f.sign = 0; sink = f.sign; f.f = 0; sink = f.f;",
    "places_that_look_alike": "#define WHOLE(f) ((f)->all)\nunion G { int bit : 3, all; };\n"
    '#line 1 "a/get.h"\nint a(union G *g) { return g->bit; }\n'
    '#line 1 "b/get.h"\nint b(union G *g) { return    WHOLE(g); }\n'
    '#line 1 "c/get.h"\nint c(int     *i) { return    *i; }\n'
    '#line 1 "main.c"\n---\nunion G g; g.all = 0; USE(b(&g)); USE(c(&g.all));',
    "bit_field_set_by_a_macro": "#define CLEAR(f) ((f).wide = 0)\n---\nF f; f.f = 0; CLEAR(f); sink = f.wide;",
    "bit_field_initialised": "F f; f.f = 0; F g = {.low = 0}, h = {.wide = 1}; f = g; sink = f.low + h.wide;",
    "bit_field_from_another_union": "F f, g; g.f = 0; f.f = 0; f.low = (unsigned)g.f; g.sign = f.low; sink = g.sign;",
    "zeroed": "W w = {0}; static W s; USE(w.d + s.d);",
    "initialised_and_switched": "W w = {.d = 0}; USE(w.d); w.l = 0; W v = w; USE(v.l);",
    "stack_of_a_vla": "OUT_OF_LINE long get(W *w) { return w->l; }\n"
    "OUT_OF_LINE void fill(int n) { W w[n]; for (int i = 0; i < n; i++) w[i].d = 0; }\n---\n"
    "fill(900); USE(plain_calls_back(get));",
    "scope_of_a_vla": "static long get(W *w) { return w->l; }\n---\n"
    "{ int n = sink + 900; W w[n]; for (int i = 0; i < n; i++) w[i].d = 0; } USE(plain_calls_back(get));",
    "stack_of_alloca": "static long get(W *w) { return w->l; }\n"
    "OUT_OF_LINE void fill(int n) { W *w = (W *)__builtin_alloca(n * sizeof *w); while (n--) w[n].d = 0; }\n"
    "---\nfill(900); USE(plain_calls_back(get));",
    "reused_thread_local": "static __thread W w;\nstatic void *run(void *p) { USE(w.l); w.d = 0; return p; }\n---\n"
    "for (int i = 0; i < 2; i++) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0); }",
    "vector_lane_store": "typedef int V __attribute__((vector_size(16)));\n---\n"
    "union { V v; long l; } u; u.l = 0; u.v[0] = 0; USE(u.v[0]);",
    "initialiser_and_memset_in_one_macro": "#define BOTH(w) W w = {.d = 0}; memset(&w, 0, sizeof w)\n---\nBOTH(w); USE(w.l);",
    "initialiser_and_copy_in_one_macro": "#define BOTH(w, v) W w = {.d = 1}; w = v\n---\nW v; v.l = 1; BOTH(w, v); USE(w.l);",
    "same_shape_inside": "typedef union { int a; int b; } In; typedef union { In a; int b; } Out;\n---\n"
    "Out u; In *in = &u.a; u.a.a = 0; in->b = 0; USE(u.a.b);",
    "padding_of_a_member_built_by_pointer": "struct P { char c; long x; };\nOUT_OF_LINE void set(struct P *p) { p->c = 0; p->x = 0; }\n"
    "---\n"
    "union { long l[2]; struct P p; } u; u.l[0] = u.l[1] = 0; set(&u.p); struct P p = u.p; USE(p.c);",
    "result_of_pthread_join": "static void *run(void *p) { return p; }\n---\n"
    "union { void *p; long l; } u; u.l = 0; pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, &u.p); USE(u.p != 0);",
    "rest_of_a_huge_member": "static union { long a[1000]; double b[1000]; } u;\n---\n"
    "for (int i = 0; i < 1000; i++) u.a[i] = 0; u.b[0] = 0; USE(u.b[900]);",
    "asm_outputs": 'W w; w.d = 0; __asm__ goto("" : "=m"(w.l) : : : out); USE(w.l);\n'
    'w.d = 0; __asm__ goto("" : "=r"(w.l) : "0"(0L) : : out);\nout: USE(w.l);',
    "tail_call": "OUT_OF_LINE W last(W w, int n) { w.l = n; return w; }\n"
    "OUT_OF_LINE W first(W w, int n) { w.d = n; __attribute__((musttail)) return last(w, n); }\n"
    "---\nW w = {.d = 0}; w = first(w, 0); USE(w.l);",
    "pointer_to_either_member": "union { int a, b; } u; int *p = &u.a; u.b = 1; if (!sink) p = &u.b; USE(*p);",
    "cast_pointer_to_a_member": "E e; e.b.tag = 1; e.b.y = 2; struct B *b = (struct B *)&e.a; USE(b->y);",
}
SILENT_IN_CXX = {
    "bit_cast": "#include <bit>\n---\nW w; w.d = 1; USE(std::bit_cast<long>(w.d)); USE(std::bit_cast<W>(w).l);\n"
    "USE(__builtin_bit_cast(double, w.l));",
    "bit_fields_of_a_union_and_a_struct": "struct S { unsigned low : 4, sign : 4; };\n"
    "template <class T> int both(T &t, bool read) { t.low = 0; return read ? t.sign : 0; }\n---\n"
    "F f; S s{}; USE(both(f, false) + both(s, true));",
    "bit_field_set_by_a_constructor": "#include <new>\nunion V { long l; int bit : 2; V(int b) : bit(b) {} };\n---\n"
    "V v(0); v.l = 0; new (&v) V(sink); sink = v.bit;",
    "exception": "static long get(W *w) { return w->l; }\n"
    "OUT_OF_LINE void fill() { W w[400]; for (auto &each : w) each.d = 0; throw 1; }\n---\n"
    "try { fill(); } catch (int) {} USE(plain_calls_back(get));",
    "library": "#include <functional>\n#include <optional>\n#include <string>\n#include <variant>\n---\n"
    "std::string s = \"short\"; s += std::string(100, 'x'); s.resize(2); s.shrink_to_fit();\n"
    "std::variant<int, double, std::string> v = 1; v = 2.0; v = s; auto copy = v;\n"
    "std::optional<double> o; o = 1; std::function<double()> f = [o] { return *o; }, g = f;\n"
    "USE(g() + std::get<2>(copy).size());",
    "string_member": "#include <string>\nunion V { long l; std::string s; V() : l(0) {} ~V() {} };\n---\n"
    "V v; new (&v.s) std::string(\"a\"); v.s += std::string(50, 'b'); USE(v.s.size()); v.s.~basic_string(); v.l = 0; USE(v.l);",
    "sorted_tagged_values": "#include <algorithm>\n#include <vector>\n---\nstd::vector<Small> all;\n"
    "for (int i = 0; i < 200; i++) { Small s; s.tag = i * 37 % 200; if (s.tag % 2) s.as.d = 0; else s.as.l = 0; all.push_back(s); }\n"
    "std::sort(all.begin(), all.end(), [](Small a, Small b) { return a.tag < b.tag; });\n"
    "for (Small s : all) USE(s.tag % 2 ? s.as.d : s.as.l);",
    "recursive_template": "template <class... T> union R {}; template <class H, class... T> union R<H, T...> { H head; R<T...> tail; };\n"
    "---\n"
    "R<int, int, int, int> r; r.tail.head = 0; auto &t = r.tail; t.head = 1; USE(r.tail.head);",
    "construct_at": "#include <memory>\n"
    "struct P { char c; long x; P() : c(), x() {} }; union V { long l[2]; P p; V() : l{} {} };\n"
    "---\nV v; v.l[0] = 0; std::construct_at(&v.p); P p = v.p; USE(p.x);",
    "coroutine": "#include <coroutine>\n"
    "struct T { struct promise_type { W w; T get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }\n"
    "std::suspend_always initial_suspend() { return {}; }\n"
    "std::suspend_always final_suspend() noexcept { return {}; }\n"
    "std::suspend_always yield_value(W v) { w = v; return {}; }\n"
    "void return_void() {} void unhandled_exception() {} }; std::coroutine_handle<promise_type> h; };\n"
    "T run(W w, Big b) { W v = {.d = 0}; co_yield v; v.l = w.l + b.as.l; co_yield v; }\n---\n"
    "W w; w.l = 0; Big b; b.as.l = 0; T t = run(w, b); t.h.resume(); USE(t.h.promise().w.d); t.h.resume(); USE(t.h.promise().w.l); t.h.destroy();",
}

# docs/reference/union.md lists each of these.
MISSED = {
    "pointer_to_a_member_as_an_argument": "OUT_OF_LINE long get(long *l) { return *l; }\n---\nW w; w.d = 1; USE(get(&w.l));",
    "pointer_to_a_struct_member": "E e; e.l = 1; struct A *a = &e.a; USE(a->x);",
    "struct_member_partly_written": "union { char c; struct A a; } u; u.c = 1; USE(u.a.tag);",
    "bit_field_in_a_run_time_initialiser": "F f = {.low = (unsigned)sink}; USE(f.f);",
    "bit_field_in_a_macro": "#define LOW(f) ((f).low)\n---\nF f; f.f = 1; USE(LOW(f));",
    "bytes_that_were_not_written": "U u; u.d = 1; USE(u.s[20]);",
    "zero_in_the_first_member": "W w = {.l = 0}; USE(w.d);",
    "copy_of_nested_unions": "union N { W w; float f; } a, b; a.w.d = 1; b = a; USE(b.w.l);",
    "copy_on_a_line_with_memcpy": 'W a, b; char c[1]; a.d = 1; b = a; memcpy(c, "", 1); USE(b.l);',
    "thread_local_initialiser": "static __thread W w = {.d = 1};\n---\nUSE(w.l);",
    "handed_to_plain_code": "W w; w.d = 1; plain_keeps(&w); USE(w.l);",
    "system_header": "#include <signal.h>\n---\nunion sigval v; v.sival_ptr = &v; USE(v.sival_int);",
}
MISSED_IN_CXX = {
    "bit_field_in_a_generic_lambda": "F f; f.f = 1; sink = [](auto &any) { return any.low; }(f);",
    "inline_variable_initialiser": "inline W w = {.d = 1};\n---\nUSE(w.l);",
}
FALSE_REPORT = {
    "kept_pointer": "W w; plain_keeps(&w); w.d = 0; plain_sets_kept_l(0); USE(w.l);",
    "another_process": "#include <unistd.h>\n#include <sys/wait.h>\n---\n"
    "W *w = (W *)mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0); w->d = 0; if (!fork()) { w->l = 0; _exit(0); } wait(0); USE(w->l);",
}


def source(case):
    outside, _, body = case.rpartition("---\n")
    return f"{HEADER}{outside}int main(void) {{\n{body}\nreturn 0;\n}}\n"
