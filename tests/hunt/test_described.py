"""Edits a described compiler and its lists of inputs. A full run sees every edit."""

COMPILER = """\
#!/bin/sh
read -r mood < mood; read -r size < "$(dirname "$0")/size"; read -r at < "$1"
case "$mood $at" in
  "rejects 3"|"rejects no"|"fine no"|"skews no"|"crashes no") echo "$1:1: no" >&2; exit 1 ;;
  "crashes 3"|"breaks no") kill -SEGV $$ ;;
  "accepts no") at=0 ;;
esac
[ "$mood $2" = "skews -O2" ] && letter=66 || letter=65
echo "declare ptr @malloc(i64) declare void @free(ptr) declare i32 @putchar(i32)
define i32 @main() { %p = call ptr @malloc(i64 $size)
  %q = getelementptr i8, ptr %p, i64 $at  store volatile i8 1, ptr %q
  call i32 @putchar(i32 $letter)  call void @free(ptr %p)  ret i32 0 }"
"""
SOUND = {"mood": "fine", "size": "4", "t/a.x": "3"}
MOODS = ("rejects", "crashes", "breaks", "accepts", "skews")
FAULTS = [*({"mood": mood} for mood in MOODS), *[{"size": "3"}] * 3, {"t/a.x": "4"}]
TASK = {"kind": "programs", "include": "t/*.x", "opt": ["O0", "O2"], "same_output_as": "O0"}


def described(dice):
    """Each list is absent, is whole, or forgets a file."""
    folder = dice.choice(["{root}", "{setup}", "{setup}"])
    keys = {"suffixes": ".x", "emits": "llvm-ir", "stdout": True}
    keys["build"] = [[f"{folder}/xc", "{src}", "{opt}"]]
    lists = {"inputs": [f"{folder}/xc", f"{folder}/size", "mood"]}
    if folder == "{setup}":
        keys["setup"] = [["cp", "xc", "size", "{setup}"]]
        lists["setup_inputs"] = ["xc", "size"]
    for key, names in lists.items():
        if chosen := dice.choice([None, names, names[:-1], names[:1]]):
            keys[key] = chosen
    return keys


def test_a_full_run_is_red_while_the_compiler_is_wrong(histories):
    def history(owner, dice, steps):
        compiler, fault = described(dice), None
        for _ in range(steps):
            # A stale pass needs a green run before it.
            fault = dice.choice(FAULTS) if fault == {} else {}
            compiler = described(dice) if dice.random() < 0.15 else compiler
            print(fault, compiler)
            tree = {"xc": COMPILER, "t/no.x": "no\n# sanmatrix: compile-fail", **SOUND, **fault}
            tree = {name: f"{text}\n" for name, text in tree.items()}
            owner.become(tree, compilers={"x": compiler}, tasks={"t": TASK})
            if dice.random() < 0.3:
                words = dice.choice([["--changed"], ["--only", "a.x"]])
                owner.in_one_nox_run().run("t-asan-O2", *words)
            owner.in_one_nox_run()
            for opt in dice.choice([["O2"], ["O2"], ["O0", "O2"]]):
                merged = owner.in_full(cell := f"t-asan-{opt}", shards=dice.random() < 0.2)
                wrong = bool(fault) and (fault, opt) != ({"mood": "skews"}, "O0")
                assert merged.is_red == wrong, merged.reasons
                assert merged.is_red or not owner.is_red_when_clean(cell)

    histories(history, seed=490, steps=2)
