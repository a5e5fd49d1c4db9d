import codecs

import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.kinds import load
from sanmatrix.pins import Pins
from support import HOST

pytestmark = pytest.mark.quick

TASK = '[tasks.t]\nkind = "programs"\ninclude = "*.c"\n'
EXCLUDE = TASK + '[[matrix.exclude]]\nreason = "r"\n'
OVERRIDE = TASK + "[[matrix.override]]\n"
COMPILER = TASK + '[compilers.my]\nsuffixes = ".my"\n'

# The file, the key that the message must name, and its cure.
BAD = [
    ("", "tasks", "required"),
    (TASK + "opt =\u00a00", "not valid TOML", "That is a no-break space."),
    (TASK + "opt = \u201cO0\u201d", "not valid TOML", "That is a left double quotation mark."),
    (TASK.replace("tasks", "task"), "task", 'Did you mean "tasks"?'),
    ("tasks.t = 5", "tasks.t", "expected a table"),
    ("[tasks.t]", "tasks.t.kind", "Choose from: programs"),
    (TASK.replace("programs", "program"), "tasks.t.kind", 'Did you mean "programs"?'),
    (TASK.replace("include", "inclde"), "tasks.t.inclde", 'Did you mean "include"?'),
    (TASK.replace(".t]", '."a b"]'), "tasks", "letters, digits"),
    (TASK.replace(".t]", ".cells]"), "tasks.cells", "Rename the task"),
    (TASK + TASK.replace(".t]", ".t-asan-O0]"), "tasks.t", "duplicate session name"),
    (TASK + TASK.replace(".t]", ".T]"), "tasks.T", "duplicate session name"),
    (TASK + 'sanitizer = ["asan", "tsna"]', "tasks.t.sanitizer[1]", 'Did you mean "tsan"?'),
    (TASK + 'sanitizer = ["asan", "address"]', "tasks.t.sanitizer[1]", "listed twice"),
    (TASK + 'sanitizer = "asan+tsan"', "tasks.t.sanitizer", "List them apart"),
    (TASK + "opt = []", "tasks.t.opt", "must not be empty"),
    (TASK + "threads = true", "tasks.t.threads", "whole number"),
    (TASK + 'timeout = "10"', "tasks.t.timeout", "Leave out the quotes"),
    (TASK + "timeout = 0", "tasks.t.timeout", "more than 0"),
    (TASK + "timeout = nan", "tasks.t.timeout", "finite"),
    (TASK + 'flags = "-g -lm"', "tasks.t.flags", 'Did you mean ["-g", "-lm"]?'),
    (TASK + 'flags = ["\\u0000"]', "tasks.t.flags[0]", "NUL"),
    (TASK + "flags = " + "[" * 300 + "]" * 300, "tasks.t.flags[0]", "expected text"),
    (TASK + 'cwd = "{rot}"', "tasks.t.cwd", 'Did you mean "{root}"?'),
    (TASK + 'on = "nighty"', "tasks.t.on", 'Did you mean "nightly"?'),
    (TASK + 'env = { ASAN_OPTIONS = "x" }', "tasks.t.env.ASAN_OPTIONS", "`options`"),
    (TASK + "options = { detect_leak = 0 }", "tasks.t.options.detect_leak", "detect_leaks"),
    (TASK + 'known = [{ reason = "r" }]', "tasks.t.known[0]", "`fingerprint`"),
    (TASK + 'runtime = "t"', "tasks.t.runtime", 'kind = "runtime"'),
    (TASK + 'needs = "tt"', "tasks.t.needs", 'Did you mean "t"?'),
    (TASK + 'needs = "t"', "tasks.t.needs", "cycle"),
    ('[tasks.c]\nkind = "command"\nsteps = ["make"]', "tasks.c.steps[0]", "not shell text"),
    ('[tasks.r]\nkind = "runtime"', "tasks.r", "`manifest`"),
    (EXCLUDE, "matrix.exclude[0]", "every cell"),
    (EXCLUDE + 'opt = "O3"', "matrix.exclude[0]", "matches no cell"),
    (EXCLUDE + 'task = "tt"', "matrix.exclude[0].task", 'Did you mean "t"?'),
    (TASK + '[[matrix.exclude]]\nopt = "O0"', "matrix.exclude[0].reason", "required"),
    (TASK + '[matrix.exclude]\nopt = "O0"', "matrix.exclude", "double brackets"),
    (OVERRIDE + "threads = 2\nset.timeout = 1", "matrix.override[0]", "matches no cell"),
    (OVERRIDE + "set.timout = 1", "matrix.override[0].set.timout", 'Did you mean "timeout"?'),
    (OVERRIDE + "set.timeout = -1", "matrix.override[0].set.timeout", "more than 0"),
    (OVERRIDE + 'set.opt = "O2"', "matrix.override[0].set.opt", "Set it in the task"),
    (TASK + "[tools.llvm]\nversion = 21.1", "tools.llvm.version", "Put it in quotes"),
    (TASK + '[tools.llvm]\nversion = "latest"', "tools.llvm.version", '"21.1.8"'),
    (TASK + '[tools.rust]\nnightly = "2026-31-01"', "tools.rust.nightly", "year-month-day"),
    (COMPILER + 'build = [["cc", "{src}"]]', "compilers.my.emits", '"llvm-ir"'),
    (COMPILER + 'emits = "executable"\nbuild = [["cc"]]', "compilers.my.build", "Use {src}"),
]


@pytest.mark.parametrize(("text", "key", "cure"), BAD, ids=[key for _, key, _ in BAD])
def test_a_fault_is_one_line_with_the_file_the_key_and_the_cure(project, text, key, cure):
    with pytest.raises(ConfigError) as caught:
        load(project.matrix(text))
    (line,) = str(caught.value).splitlines()
    assert f"matrix.toml: {key}: " in line
    assert cure in line


def test_every_axis_and_pin_has_a_default(project):
    matrix = load(project.matrix(TASK))
    (cell,) = matrix.cells
    assert cell.name == f"t-asan-O0-t1-{HOST}"
    assert (cell.settings.timeout, cell.settings.budget) == (10, None)
    assert cell.settings.include == ("*.c",)
    assert (matrix.pins, matrix.root) == (Pins(), project.root)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_an_editor_saved_it(project, encoding, end):
    text = TASK + 'env = { A = """é\nb""" }\n'
    (cell,) = load(project.matrix(text.replace("\n", end).encode(encoding))).cells
    assert cell.settings.env == {"A": "é\nb"}


def test_pins_are_read_as_people_write_them(project):
    tools = "[tools]\nllvm.version = 21\nrust.nightly = 2026-01-02\nrust.fallback = false"
    pins = load(project.matrix(TASK + tools)).pins
    assert (pins.llvm.version, pins.rust.nightly, pins.rust.fallback) == ("21", "2026-01-02", None)


def test_the_size_limit_is_exactly_one_mebibyte(project):
    full = (codecs.BOM_UTF8 + TASK.encode()).ljust(1 << 20, b"#")
    assert len(load(project.matrix(full)).cells) == 1
    with pytest.raises(ConfigError, match="over 1 MiB"):
        load(project.matrix(full + b"#"))


def test_the_cell_limit_is_exactly_ten_thousand_over_all_tasks(project):
    full = TASK + f"opt = [0, 1, 2, 3]\nthreads = {list(range(1, 2501))}\n"
    assert len(load(project.matrix(full)).cells) == 10_000
    with pytest.raises(ConfigError, match="10,001 cells"):
        load(project.matrix(full + TASK.replace(".t]", ".u]")))
