"""The promises that a function's instructions show without a solver. This needs no alive-tv."""

import pytest

from sanmatrix.llvm.tool import IrTool

CALLEES = """
@shared = global i8 0
@table = constant i8 0
declare void @anything(ptr)
declare void @quiet() nounwind nosync nofree norecurse willreturn memory(none)
declare void @looks(ptr readonly captures(none)) memory(argmem: read)
declare void @fills(ptr writeonly captures(none) initializes((0, 2))) memory(argmem: write)
declare ptr @same(ptr readnone captures(ret: address, provenance)) memory(none)
declare range(i8 0, 4) noundef i8 @small()
"""
LOOP = "br label %loop\nloop:\n{}\nbr i1 %c, label %loop, label %end\nend:"
EITHER = "br i1 %c, label %yes, label %end\nyes:\n{}\nbr label %end\nend:"
QUIET, ANYTHING = "call void @quiet()", "call void @anything(ptr null)"
LOAD, STORE, KEEP = "load i8, ptr %p", "store i16 0, ptr %p", "store ptr %p, ptr @shared"
NEXT = "%q = getelementptr i8, ptr %p, i64 1\n"
CHOSEN = "%q = select i1 %c, ptr %p, ptr @shared\n"
SELF = "call ptr @f(ptr null, i1 false)"

# Each promise has a body that keeps it, and then bodies that break it.
OF_A_FUNCTION = {
    "nounwind": (LOOP.format(QUIET), ANYTHING),
    "nosync": (QUIET, ANYTHING, "fence acquire", "load volatile i8, ptr %p"),
    "nofree": ("call void @looks(ptr %p)", ANYTHING),
    "norecurse": (QUIET, ANYTHING, SELF, "call void %p()"),
    "willreturn": (EITHER.format(QUIET), ANYTHING, LOOP.format(""), SELF),
    "noreturn": ("unreachable\nnever:\nunreachable", ""),
    "memory(none)": ("%s = alloca i8\nstore i8 0, ptr %s\nload i8, ptr @table", LOAD, ANYTHING),
    "memory(read)": (LOOP.format(LOAD), STORE, "call void @fills(ptr %p)", "load volatile i8, ptr %p"),
    "memory(argmem: read)": (
        f"{NEXT}call void @looks(ptr %q)", f"{CHOSEN}load i8, ptr %q", "%q = load ptr, ptr %p\nload i8, ptr %q",
    ),
    "memory(read, argmem: none)": ("load i8, ptr @shared", "%q = load ptr, ptr @shared\nload i8, ptr %q"),
    "speculatable": (None, ""),
}  # fmt: skip
OF_A_PARAMETER = {
    "readonly": (LOOP.format(LOAD), f"{CHOSEN}store i8 0, ptr %q", KEEP, "call void @fills(ptr %p)"),
    "writeonly": (STORE, "call void @looks(ptr %p)", "%q = call ptr @same(ptr %p)\nload i8, ptr %q"),
    "readnone": ("icmp eq ptr %p, @shared", LOAD, STORE),
    "captures(none)": (
        "call void @looks(ptr %p)", KEEP, "ret ptr %p", "icmp eq ptr %p, null", "ptrtoint ptr %p to i64",
        "call void @anything(ptr %p)", "%q = call ptr @same(ptr %p)\nret ptr %q",
    ),
    "captures(address_is_null)": ("icmp eq ptr %p, null", "icmp eq ptr %p, @shared", f"{NEXT}icmp eq ptr %q, null"),
    "captures(ret: address, provenance)": (f"{NEXT}ret ptr %q", KEEP),
    "returned": ("ret ptr %p", f"{NEXT}ret ptr %q"),
    "initializes((0, 2))": (
        f"{LOOP.format('')}\ncall void @fills(ptr %p)\n{LOAD}", "store i8 0, ptr %p", f"{LOAD}\n{STORE}",
        EITHER.format(STORE), f"{NEXT}store i16 0, ptr %q", f"call void @looks(ptr %p)\n{STORE}",
        f"{CHOSEN}store i16 0, ptr %q", "store volatile i16 0, ptr %p",
        "call void @llvm.memmove(ptr %p, ptr %p, i64 2, i1 false)",
    ),
}  # fmt: skip
OF_A_RESULT = {
    "range(i8 0, 4)": (
        "%s = call i8 @small()\n%r = select i1 %c, i8 %s, i8 3\nret i8 %r", "ret i8 4",
        "%r = sext i1 %c to i8\nret i8 %r", f"%r = {LOAD}\nret i8 %r",
    ),
    "noundef": (
        "%r = call i8 @small()\nret i8 %r", "ret i8 undef", "%r = select i1 %c, i8 1, i8 2\nret i8 %r",
    ),
}  # fmt: skip


def module(body, function="", parameter="", result=""):
    kind = "i8" if "ret i8" in body else "ptr"
    last = "" if "ret " in body or "unreachable" in body else "ret ptr null"
    head = f"define {result} {kind} @f(ptr {parameter} %p, i1 %c) {function}"
    return f"{CALLEES}{head} {{\nentry:\n{body}\n{last}\n}}\n"


@pytest.mark.parametrize(
    ("place", "rows"),
    [("function", OF_A_FUNCTION), ("parameter", OF_A_PARAMETER), ("result", OF_A_RESULT)],
)
def test_a_promise_is_evident_only_where_it_is_kept(tools, tmp_path, place, rows):
    if tools.llvm.major < 21:
        pytest.skip("the IR has LLVM 21's `captures`")
    tool = IrTool(tools, tmp_path)

    def is_evident(body, promise):
        return tool.adapt((module(body), module(body, **{place: promise})), "f", (), ()).same

    wrong = [
        (promise, body)
        for promise, bodies in rows.items()
        for at, body in enumerate(bodies)
        if body is not None and is_evident(body, promise) != (at == 0)
    ]
    assert wrong == []
