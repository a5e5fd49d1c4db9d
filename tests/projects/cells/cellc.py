"""A compiler to LLVM IR. A program is a number: it writes that cell of an array, and prints it."""

import os
import sys
from pathlib import Path

CELLS = 4
source, out = map(Path, sys.argv[1:3])
with open("compiled.log", "a") as log:
    log.write(f"{source.name}\n")
text = source.read_text().strip()
if not text.isdigit():
    sys.exit(f"error: {text} is no number")
if text == "0":
    print("warning: the first cell", file=sys.stderr)
index = int(text) + int(os.environ.get("CELLC_OFFSET", 0))
out.write_text(f"""\
source_filename = "{out}"
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare void @show(i32)

define i32 @main() {{
  %array = call ptr @calloc(i64 {CELLS}, i64 4)
  %cell = getelementptr i32, ptr %array, i64 {index}
  store volatile i32 {text}, ptr %cell
  call void @show(i32 {text})
  call void @free(ptr %array)
  ret i32 0
}}
""")
