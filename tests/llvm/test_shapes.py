"""The shapes of what released compilers emit: each true bug of the trials, and each false alarm."""

from support import why

DECLARED = "declare ptr @malloc(i64)\ndeclare void @free(ptr)\n"
# For each shape: its finding, what stands beside `main`, and what `main` does with a block `%p`.
SHAPES = {
    "empty_value": (None, "", "%v = load {}, ptr %p\n store {} %v, ptr %p"),
    "word_past_a_text": (
        "global-buffer-overflow",
        '@text = private constant [8 x i8] c"12345678", align 8',
        "%n = ptrtoint ptr @text to i64\n %m = add i64 %n, 8\n %at = inttoptr i64 %m to ptr\n"
        "%v = load volatile i64, ptr %at",
    ),
    "word_past_a_block": (
        "heap-buffer-overflow",
        "",
        "%at = getelementptr i32, ptr %p, i64 4\n store i32 1, ptr %at",
    ),
    "word_from_bytes": (
        "misaligned-pointer-use",
        "",
        "%at = getelementptr i8, ptr %p, i64 3\n %v = load i32, ptr %at, align 4",
    ),
    "byte_for_an_int": (
        "call-mismatch",
        'declare ptr @strchr(ptr, i8)\n@text = private constant [2 x i8] c"a\\00"',
        "%v = call ptr @strchr(ptr @text, i8 97)",
    ),
    "result_of_a_procedure": (
        "call-mismatch",
        "define void @work(ptr %p) { ret void }",
        "store ptr @work, ptr %p\n %f = load ptr, ptr %p\n %v = call i32 %f(ptr %p)\n"
        "store i32 %v, ptr %p",
    ),
    "enum_returned_as_two_words": (
        "stack-buffer-overflow",
        "",
        "%s = alloca { i16, [10 x i8] }, align 8\n store ptr %s, ptr %p\n %t = load ptr, ptr %p\n"
        "%v = load volatile { i64, i64 }, ptr %t",
    ),
    "payload_behind_its_tag": (
        "misaligned-pointer-use",
        "",
        "%at = getelementptr { i8, [8 x i8] }, ptr %p, i32 0, i32 1\n store i64 1, ptr %at, align 8",
    ),
    "result_over_its_argument": (
        "false-aliasing",
        "define void @next(ptr noalias sret(i64) %to, ptr %self) {\n"
        "%v = load i64, ptr %self\n store i64 %v, ptr %to\n ret void }",
        "store i64 1, ptr %p\n call void @next(ptr sret(i64) %p, ptr %p)",
    ),
}


def test_each_shape_has_its_result(project):
    for name, (_, beside, body) in SHAPES.items():
        main = f"%p = call ptr @malloc(i64 16)\n{body}\ncall void @free(ptr %p)\nret i32 0"
        project.write(f"t/{name}.ll", f"{DECLARED}{beside}\ndefine i32 @main() {{\n{main}\n}}\n")
    project.programs(sanitizer="irsan")
    record = project.run()
    found = {c.id[2:-3]: c.findings[0].kind if c.findings else c.status for c in record.cases}
    assert found == {name: kind or "passed" for name, (kind, _, _) in SHAPES.items()}, why(record)
