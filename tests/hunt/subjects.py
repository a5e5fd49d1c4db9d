"""One small project for each of several build systems, as a function of its state.

Each has the tests `a` and `b`. Only `b` calls `work`, where the state may plant a bug.
"""

import json
from dataclasses import dataclass

SYSTEMS = ("make", "make-in-tree", "cmake", "meson", "cargo")


@dataclass(frozen=True)
class State:
    # Each of these plants a bug: in a source, a header, the task's flags or the build file.
    source: bool = False
    header: bool = False
    flag: bool = False
    option: bool = False
    # The build file takes the sanitizer off the code with the bugs.
    opt_out: bool = False
    # These change nothing that a verdict may depend on.
    comment: bool = False
    generator: bool = False
    ccache: bool = False
    incremental: bool = False

    @property
    def has_a_bug(self):
        return self.source or self.header or self.flag or self.option


# While PAUSE names a file, the generator stops halfway, and the test `a` at its start.
GENERATOR = """\
echo '/* generated */'
if [ -n "$PAUSE" ]; then touch "$PAUSE"; sleep 60; fi
echo '#define CALL_WORK'
"""
MAIN = """\
#include "generated.h"
#include <stdlib.h>
int work(void);
int main(int count, char **words) {
  if (getenv("PAUSE")) return system("touch \\"$PAUSE\\"; sleep 60");
#ifdef CALL_WORK
  if (words[count - 1][0] == 'b') return work();
#endif
  return 0;
}
"""
WORK = """\
#include "size.h"
#include <stdlib.h>
int work(void) {
  volatile char *volatile bytes = malloc(SIZE);
  bytes[%d] = 1;
#if defined FLAG || defined OPTION
  bytes[9] = 1;
#endif
  free((void *)bytes);
  return 0;
}
"""
MAKEFILE = """\
D = %(folder)s
check: $(D)/a.pass $(D)/b.pass
$(D)/%%.pass: $(D)/t
\t$(D)/t $* %(remember)s
$(D)/t: $(D)/main.o $(D)/libwork.a
\t$(CC) $(LDFLAGS) $^ -o $@
$(D)/libwork.a: $(D)/work.o
\t$(AR) rc $@ $^
$(D)/main.o: main.c $(D)/generated.h
\t%(launcher)s $(CC) $(CFLAGS) -I$(D) -c $< -o $@
$(D)/work.o: work.c
\t%(launcher)s $(CC) $(CFLAGS) %(flags)s -c $< -o $@
$(D)/generated.h: generate.sh
\tsh generate.sh > $@
%(precious)s
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(p C)
enable_testing()
set(CMAKE_C_COMPILER_LAUNCHER %(launcher)s)
option(OPTION "" %(option)s)
add_custom_command(OUTPUT generated.h DEPENDS generate.sh
  COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh > generated.h)
add_library(work STATIC work.c)
target_compile_options(work PRIVATE $<$<BOOL:${OPTION}>:-DOPTION> %(opt_out)s)
add_executable(t main.c generated.h)
target_include_directories(t PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(t work)
add_test(a t a)
add_test(b t b)
"""
MESON = """\
project('p', 'c')
generated = custom_target(input: 'generate.sh', output: 'generated.h', capture: true,
  command: ['sh', '@INPUT@'])
flags = get_option('planted') ? ['-DOPTION'] : []
work = static_library('work', 'work.c', c_args: flags + %s)
t = executable('t', 'main.c', generated, link_with: work)
test('a', t, args: ['a'])
test('b', t, args: ['b'])
"""
LIBRARY = """\
#![allow(unexpected_cfgs)]
mod size;
pub fn work() {
    let mut bytes = std::hint::black_box(vec![0u8; size::SIZE]);
    let at = if cfg!(any(flag, feature = "option")) { 9 } else { %d };
    unsafe { bytes.as_mut_ptr().add(at).write_volatile(1) }
}
#[test]
fn a() {
    if std::env::var("PAUSE").is_ok() {
        let script = r#"touch "$PAUSE"; sleep 60"#;
        std::process::Command::new("sh").args(["-c", script]).status().unwrap();
    }
}
#[test]
fn b() { work() }
"""


def _in_c(system, state):
    launcher, opt_out = "ccache" * state.ccache, ["-fno-sanitize=address"] * state.opt_out
    tree = {
        "main.c": MAIN,
        "work.c": WORK % (8 + state.source) + "/* a remark */\n" * state.comment,
        "size.h": f"#define SIZE {9 - state.header}\n",
        "generate.sh": GENERATOR + "# a remark\n" * state.generator,
    }
    task = {"flags": ["-DFLAG"] * state.flag}
    if system == "cmake":
        option = "ON" if state.option else "OFF"
        words = {"launcher": launcher, "option": option, "opt_out": "".join(opt_out)}
        tree["CMakeLists.txt"] = CMAKE % words
        task["setup"] = [["cmake", "-GNinja", "-B", "{dir}"], ["cmake", "--build", "{dir}"]]
        task["steps"] = [["ctest", "--test-dir", "{dir}", "-I", "{shard},,{shards}"]]
    elif system == "meson":
        default = str(state.option).lower()
        tree["meson.build"] = MESON % opt_out
        tree["meson_options.txt"] = f"option('planted', type: 'boolean', value: {default})\n"
        configure = ["sh", "-c", f'CC="{launcher} $CC" meson setup "$SANMATRIX_DIR"']
        task["setup"] = [configure, ["meson", "compile", "-C", "{dir}"]]
        task["steps"] = [["meson", "test", "-C", "{dir}"]]
    else:
        apart = system == "make"
        tree["Makefile"] = MAKEFILE % {
            "folder": "$(SANMATRIX_DIR)" if apart else ".",
            "remember": "&& touch $@" * apart,
            "precious": ".PRECIOUS: $(D)/generated.h" * apart,
            "launcher": launcher,
            "flags": " ".join(opt_out + ["-DOPTION"] * state.option),
        }
        task["steps"] = [["make", "check"]]
    return tree, task


def _in_rust(state):
    default = json.dumps(["option"] * state.option)
    package = '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
    tree = {
        "Cargo.toml": f"{package}[features]\noption = []\ndefault = {default}\n",
        "src/lib.rs": LIBRARY % (8 + state.source) + "// a remark\n" * state.comment,
        "src/size.rs": f"pub const SIZE: usize = {9 - state.header};\n",
    }
    return tree, {"rustflags": ["--cfg=flag"] * state.flag, "steps": [["cargo", "test"]]}


def tree_of(system, state):
    """The text of each file."""
    tree, task = _in_rust(state) if system == "cargo" else _in_c(system, state)
    task |= {"kind": "command", "sanitizer": "asan", "incremental": state.incremental}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in task.items()]
    return {**tree, "matrix.toml": "".join(["[tasks.t]\n", *lines])}
