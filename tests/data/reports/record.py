"""Records the logs beside this file from the real runtimes: `python record.py [NAME...]`.

It needs Linux, gcc, and the package on PYTHONPATH. This machine's paths are replaced.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sanmatrix.pins import Pins
from sanmatrix.sanitizers import options
from sanmatrix.toolchain.toolbox import Toolbox

HERE = Path(__file__).parent
ODD = "a b, (c): d"
NULL = {"allocator_may_return_null": "1"}
# Name: source, sanitizer, the bug to run, and what else differs.
LOGS = {
    "asan-use-after-free": ("bugs.c", "address", "use_after_free", {}),
    "asan-heap-overflow": ("bugs.c", "address", "heap_overflow", {}),
    "asan-stack-overflow": ("bugs.c", "address", "stack_overflow", {}),
    "asan-double-free": ("bugs.c", "address", "double_free", {}),
    "asan-bad-free": ("bugs.c", "address", "bad_free", {}),
    "asan-overlap": ("bugs.c", "address", "overlap", {}),
    "asan-too-big": ("bugs.c", "address", "too_big", {}),
    "asan-segv": ("bugs.c", "address", "segv", {}),
    "asan-odd-path": (f"{ODD}/bugs.c", "address", "use_after_free", {}),
    "asan-cpp": ("bugs.cpp", "address", "", {}),
    "asan-rust": ("bugs.rs", "address", "", {}),
    "lsan-direct": ("bugs.c", "leak", "leak", {}),
    "lsan-cycle": ("bugs.c", "address", "cycle", {}),
    "msan": ("bugs.c", "memory", "uninitialized", {}),
    "tsan-race": ("bugs.c", "thread", "race", {}),
    "tsan-race-reversed": ("bugs.c", "thread", "race_reversed", {}),
    "tsan-lock-order": ("bugs.c", "thread", "lock_order", {}),
    "tsan-thread-leak": ("bugs.c", "thread", "thread_leak", {}),
    "tsan-segv": ("bugs.c", "thread", "segv", {}),
    "tsan-odd-path": (f"{ODD}/bugs.c", "thread", "race", {}),
    "ubsan": ("bugs.c", "undefined", "overflow", {}),
    "ubsan-untyped": ("bugs.c", "undefined", "overflow", {"report_error_type": "0"}),
    "ubsan-gcc": ("bugs.c", "gcc", "overflow", {}),
    "ubsan-odd-path": (f"{ODD}/bugs.c", "undefined", "overflow", {}),
    "failure-asan-ulimit": ("bugs.c", "address", "", {"ulimit": "500000"}),
    "failure-msan-ulimit": ("bugs.c", "memory", "", {"ulimit": "500000"}),
    "failure-tsan-ulimit": ("bugs.c", "thread", "", {"ulimit": "500000"}),
    "failure-lsan-ulimit": ("bugs.c", "leak", "", {"ulimit": "500000"}),
    "failure-bad-suppressions": ("bugs.c", "address", "", {"suppressions": "bugs.c"}),
    "failure-no-suppressions": ("bugs.c", "thread", "", {"suppressions": "absent"}),
    "failure-bad-option": ("bugs.c", "address", "", {"detect_leaks": "maybe"}),
    "warning-failed-malloc": ("bugs.c", "address", "too_big", NULL),
    "warning-suppressed-leak": ("bugs.c", "leak", "leak", {"suppressions": "leak.supp"}),
}


def build(tools, root, name, sanitizer):
    source = root / name
    source.parent.mkdir(exist_ok=True)
    source.write_bytes((HERE / source.name).read_bytes())
    argv, env = [tools.llvm.tool("clang"), f"-fsanitize={sanitizer}", "-pthread"], {}
    if sanitizer == "gcc":
        argv = ["gcc", "-fsanitize=undefined", "-pthread"]
    elif source.suffix == ".cpp":
        argv[0] = tools.llvm.tool("clang++")
    elif source.suffix == ".rs":
        argv = [tools.rust.rustc, "-Zsanitizer=address", "-Zexternal-clangrt"]
        argv += [f"-Clinker={tools.llvm.tool('clang')}", "-Clink-arg=-fsanitize=address"]
        env = tools.rust.env
    out = f"{source}.{sanitizer}"
    subprocess.run([*argv, "-g", source, "-o", out], env={**os.environ, **env}, check=True)


def record(tools, root, name):
    source, sanitizer, bug, more = LOGS[name]
    symbolizer = {"external_symbolizer_path": str(tools.llvm.tool("llvm-symbolizer"))}
    env = options.environment({**options.DEFAULTS, **symbolizer, **more}, {})
    limited = f'ulimit -v {more.get("ulimit", "unlimited")}; exec "$0" "$1"'
    argv = ["/bin/sh", "-c", limited, root / f"{source}.{sanitizer}", bug]
    env = {} if sanitizer == "gcc" else env
    text = subprocess.run(argv, env=env, cwd=root, capture_output=True, text=True).stderr
    text = text.replace(str(root), "/src/project").replace(str(tools.llvm.prefix), "/opt/llvm")
    text = text.replace(str(tools.rust.bin.parent), "/opt/rust")
    text = re.sub(r"/home/\S*?/work/", "/src/llvm/", text)
    (HERE / f"{name}.log").write_text(text)


def main(names):
    tools = Toolbox(Pins(), lambda event: None)
    print(tools.llvm.version, tools.rust)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as pool:
        root = Path(folder).resolve()
        (root / "leak.supp").write_text("leak:leak\n")
        for pair in {LOGS[name][:2] for name in names}:
            build(tools, root, *pair)
        list(pool.map(lambda name: record(tools, root, name), names))


if __name__ == "__main__":
    main(sys.argv[1:] or list(LOGS))
