"""Each construct that a proof may rely on has a wrong pair here, which alive-tv must refute."""

import os
import shutil

import pytest

from sanmatrix.judge.attempts import Said
from sanmatrix.kinds.alive2 import caveats
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.llvm.tool import IrTool

ALIVE_TV = os.environ.get("ALIVE_TV") or shutil.which("alive-tv")
ARGUMENTS = "i8 noundef %a, i8 noundef %b, i1 noundef %k, ptr noundef %p"
# The solver can take minutes over any two floats.
FLOATS = "%x = select i1 %k, half 1.5, half -4.0\n%y = select i1 %k, half 3.0, half 9.0\n"
VECTOR = "%v = insertelement <2 x i8> <i8 1, i8 2>, i8 %a, i32 0\n"
SLOT = "%s = alloca i8\nstore i8 %a, ptr %s\n"


def function(body, result="i8", before="", returned="", pointer="", after=""):
    last = "" if "ret " in body or "unreachable" in body else f"\nret {result} %r"
    arguments = ARGUMENTS.replace("ptr noundef", f"ptr noundef {pointer}")
    return f"{before}\ndefine {returned} {result} @f({arguments}) {after} {{\nentry:\n{FLOATS}{body}{last}\n}}\n"


def changed(body, old, new, result="i8", **more):
    assert old in body
    return function(body, result, **more), function(body.replace(old, new, 1), result, **more)


def binary(word, kind="i8"):
    first, second = ("%a", "%b") if kind == "i8" else ("%x", "%y")
    return changed(f"%r = {word} {kind} {first}, {second}", first, second, kind)


def call(name, arguments, result="i8"):
    first, second = ("%x", "%y") if "%x" in arguments else ("%a", "%b")
    return changed(f"%r = call {result} @llvm.{name}({arguments})", first, second, result)


def cast(word, given, result):
    second = {"%a": "%b", "%x": "%y"}[given[-2:]]
    return changed(f"%r = {word} {given} to {result}", given[-2:], second, result)


def gains(body, result="i8", **promise):
    return function(body, result), function(body, result, **promise)


def marked(kind, node):
    load = f"%r = load {'i8' if kind == 'range' else 'ptr'}, ptr %p"
    return changed(load, load, f"{load}, !{kind} !{{{node}}}", load[10:-8])


TWO = "i8 %a, i8 %b"
BRANCH = "%c = icmp eq i8 %a, 0\nbr i1 %c, label %yes, label %no\nyes:\nbr label %no\nno:\n"
BRANCH += "%r = phi i8 [1, %entry], [2, %yes]"
PAIRS = {
    **{w: binary(w) for w in ("add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor")},
    **{word: binary(word, "half") for word in ("fadd", "fsub", "fmul", "fdiv")},
    **{word: cast(word, "i8 %a", to) for word, to in {"trunc": "i4", "zext": "i9", "sext": "i9", "uitofp": "half", "sitofp": "half", "bitcast": "<2 x i4>"}.items()},
    **{word: cast(word, "half %x", to) for word, to in {"fptoui": "i8", "fptosi": "i8", "fpext": "float"}.items()},
    "fptrunc": changed("%w = fpext half %x to float\n%r = fptrunc float %w to half", "%x", "%y", "half"),
    "fneg": changed("%r = fneg half %x", "%x", "%y", "half"),
    "ptrtoint": changed("%q = getelementptr i8, ptr %p, i64 1\n%r = ptrtoint ptr %q to i8", "ptr %q", "ptr %p"),
    "icmp": changed("%r = icmp ult i8 %a, %b", "ult", "ule", "i1"),
    "fcmp": changed("%r = fcmp olt half %x, 1.5", "olt", "ole", "i1"),
    "ret": changed("ret i8 %a", "%a", "%b"),
    "br": changed(BRANCH, "label %yes, label %no", "label %no, label %yes"),
    "phi": changed(BRANCH, "[2,", "[3,"),
    "switch": changed("switch i8 %a, label %no [i8 1, label %yes]\nyes:\nret i8 1\nno:\nret i8 0", "[i8 1", "[i8 2"),
    "unreachable": changed("ret i8 0", "ret i8 0", "unreachable"),
    "select": changed("%c = icmp eq i8 %a, 0\n%r = select i1 %c, i8 1, i8 2", "i8 2", "i8 3"),
    "alloca": changed(f"{SLOT}%r = load i8, ptr %s", "alloca i8", "alloca [0 x i8]"),
    "load": changed(f"{SLOT}%r = load i8, ptr %s", "load i8, ptr %s", "load i8, ptr %p"),
    "store": changed("store i8 %a, ptr %p\nret i8 0", "%a", "%b"),
    "getelementptr": changed("%r = getelementptr i8, ptr %p, i8 %a", "%a", "%b", "ptr"),
    **{f"{kind} call": changed(f"%r = {words}(i8 %a)", "%a", "%b", before="declare i8 @g(i8)\ndeclare i8 @v(...)") for kind, words in {
        "direct": "call i8 @g", "indirect": "call i8 %p", "variadic": "call i8 (...) @v", "tail": "tail call i8 @g", "notail": "notail call i8 @g",
    }.items()},
    "library call": changed("%r = call i32 @putchar(i32 1)", "i32 1", "i32 2", "i32", before="declare i32 @putchar(i32)"),
    "allocator call": changed("%q = call ptr @malloc(i64 64)\n%c = icmp eq ptr %q, null\nbr i1 %c, label %no, label %yes\nyes:\nstore i512 0, ptr %q, align 1\nbr label %no\nno:\nret i8 0", "i64 64", "i64 32", before="declare ptr @malloc(i64)"),
    "deallocator call": changed("call void @free(ptr %p)\nret i8 0", "ptr %p", "ptr null", before="declare void @free(ptr)"),
    "insertelement": changed(f"{VECTOR}ret <2 x i8> %v", "i32 0", "i32 1", "<2 x i8>"),
    "extractelement": changed(f"{VECTOR}%r = extractelement <2 x i8> %v, i64 0", "i64 0", "i64 1"),
    "shufflevector": changed(f"{VECTOR}%r = shufflevector <2 x i8> %v, <2 x i8> %v, <2 x i32> <i32 1, i32 3>", "i32 3", "i32 2", "<2 x i8>"),
    "insertvalue": changed("%r = insertvalue [2 x i8] zeroinitializer, i8 %a, 0", ", 0", ", 1", "[2 x i8]"),
    "extractvalue": changed("%w = insertvalue [2 x i8] zeroinitializer, i8 %a, 1\n%r = extractvalue [2 x i8] %w, 0", "%w, 0", "%w, 1"),
    "freeze": changed("%w = add nsw i8 %a, 1\n%r = freeze i8 %w", "freeze i8 %w", "add i8 %w, 0"),
    **{f"llvm.{name}": call(name, TWO) for name in ("smin", "smax", "umin", "umax", "scmp", "ucmp", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat")},
    **{f"llvm.{sign}{word}.with.overflow": call(f"{sign}{word}.with.overflow", TWO, "{ i8, i1 }") for sign in "su" for word in ("add", "sub", "mul")},
    **{f"llvm.{name}": call(name, "i8 %a, i1 false") for name in ("abs", "ctlz", "cttz")},
    **{f"llvm.{name}": call(name, "i8 %a") for name in ("bitreverse", "ctpop")},
    **{f"llvm.{name}": call(name, f"{TWO}, i8 3") for name in ("fshl", "fshr")},
    **{f"llvm.{name}": call(name, "half %x", "half") for name in ("fabs", "floor", "ceil", "trunc")},
    "llvm.sqrt": changed("%r = call half @llvm.sqrt(half 4.0)", "4.0", "9.0", "half"),
    **{f"llvm.{name}": changed(f"%r = call half @llvm.{name}(half 2.0, half 1.0, half 0.0)", "2.0", "3.0", "half") for name in ("fma", "fmuladd")},
    "llvm.copysign": call("copysign", "half %x, half 1.0", "half"),
    "llvm.expect": call("expect", "i8 %a, i8 1"),
    "llvm.bswap": changed("%w = zext i8 %a to i16\n%r = call i16 @llvm.bswap(i16 %w)", "%a", "%b", "i16"),
    **{f"llvm.vector.reduce.{w}": changed(f"{VECTOR}%r = call i8 @llvm.vector.reduce.{w}(<2 x i8> %v)", "%a", "%b") for w in ("add", "and", "or", "xor")},
    **{f"llvm.{name}": changed(f"{SLOT}call void @llvm.{name}(ptr %p, ptr %s, i64 1, i1 false)\nret i8 0", "i64 1", "i64 0") for name in ("memcpy", "memmove")},
    "llvm.memset": changed("call void @llvm.memset(ptr %p, i8 %a, i64 2, i1 false)\nret i8 0", "i64 2", "i64 1"),
    "llvm.assume": changed("call void @llvm.assume(i1 true)\nret i8 0", "true", "false"),
    "llvm.trap": changed(";\nret i8 0", ";", "call void @llvm.trap()"),
    **{f"llvm.lifetime.{end}": changed(f"{SLOT};\n%r = load i8, ptr %s", ";", f"call void @llvm.lifetime.{end}(i64 1, ptr %s)") for end in ("start", "end")},
    "memory on a function": gains("%r = load i8, ptr %p", after="memory(none)"),
    "noreturn on a function": gains("ret i8 0", after="noreturn"),
    **{f"{word} on a function": (function(body, before=callee), function(body, before=callee, after=word)) for word, body, callee in [
        ("willreturn", "call void @g()\nret i8 0", "declare void @g()"),
        ("nofree", "call void @free(ptr %p)\nret i8 0", 'declare void @free(ptr allocptr) allockind("free")'),
    ]},
    **{f"{word.partition('(')[0].split()[0]} on a result": gains("ret ptr %p", "ptr", returned=f"noundef {word}") for word in ("nonnull", "align 8", "dereferenceable(4)", "dereferenceable_or_null(4)")},
    "noundef on a result": gains("%r = add nsw i8 %a, 1", returned="noundef"),
    "range on a result": gains("ret i8 %a", returned="range(i8 0, 9)"),
    "nofpclass on a result": gains("ret half %x", "half", returned="nofpclass(nnorm)"),
    **{f"{word} on a parameter": gains("store ptr %p, ptr %p\nret i8 0", pointer=word) for word in ("captures(none)", "nocapture", "readonly", "readnone")},
    "writeonly on a parameter": gains("%r = load i8, ptr %p", pointer="writeonly"),
    "returned on a parameter": gains("ret ptr null", "ptr", pointer="returned"),
    "noundef on a parameter": (function("ret i8 0").replace("i8 noundef %a", "i8 %a"), function("ret i8 0")),
    "!range": marked("range", "i8 0, i8 9"),
    **{f"!{kind}": marked(kind, "") for kind in ("nonnull", "noundef")},
    **{f"!{kind}": marked(kind, "i64 8") for kind in ("align", "dereferenceable", "dereferenceable_or_null")},
}  # fmt: skip


@pytest.mark.quick
def test_each_row_has_a_pair():
    places = {"function": caveats.ON_A_FUNCTION, "result": caveats.ON_A_RESULT}
    places["parameter"] = caveats.ON_A_PARAMETER
    gained = {f"{word} on a {place}" for place, words in places.items() for word in words}
    assert PAIRS.keys() == caveats.CONSTRUCTS | caveats.METADATA | gained


UNPROVED_CALLS = {
    "aligned allocator": "call ptr @aligned_alloc(i64 8, i64 8)",
    "reallocator": "call ptr @realloc(ptr %p, i64 8)",
    "allocsize": "call ptr @own(i64 8) allocsize(0)",
    "assembly": 'call void asm "", ""()',
    "musttail": "%r = musttail call i8 %p(i8 0, i8 0, i1 0, ptr null)\nret i8 %r\nnever:",
    **{word: f"call ptr @own(i64 8) {word}" for word in ("returns_twice", "convergent")},
    "bundled": 'call ptr @own(i64 8) ["deopt"()]',
}


def test_each_call_is_known_by_its_kind(tools, tmp_path):
    def constructs(text):
        return {
            *IrTool(tools, tmp_path).adapt((text, text), "f", (), ()).given[0].function.constructs
        }

    for kind in caveats.CALLS:
        assert f"{kind} call" in constructs(PAIRS[f"{kind} call"][0])
    callees = "declare ptr @aligned_alloc(i64, i64)\ndeclare ptr @realloc(ptr, i64)\ndeclare ptr @own(i64)"
    for kind, line in UNPROVED_CALLS.items():
        found = constructs(function(f"{line}\nret i8 0", before=callees))
        assert found - caveats.CONSTRUCTS == {f"{kind} call"}


@pytest.mark.skipif(not ALIVE_TV, reason="no alive-tv: set ALIVE_TV")
def test_alive_tv_refutes_each(tmp_path):
    tool = AliveTv(path=ALIVE_TV, scratch=tmp_path, memory_mib=4096)
    answers = {row: tool.ask(sides, "f", 60, 0, True) for row, sides in PAIRS.items()}
    # One that cannot read lifetime markers, as Homebrew's, never gets any.
    if answers["llvm.lifetime.start"].said is Said.UNTRANSLATABLE:
        answers = {row: answer for row, answer in answers.items() if "lifetime" not in row}
    assert {row: a for row, a in answers.items() if a.said is not Said.WRONG} == {}
