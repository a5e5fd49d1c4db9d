"""Plants bugs that only some seeds reach. Once it is found, a bug stays red until it is mended."""

# The program of seed N calls the function in N.h. Seeds from 4 on call none.
GENERATOR = """\
#!/bin/sh
echo '#include <stdio.h>\n#include <stdlib.h>'
[ "$1" -lt 4 ] && echo "#include <$1.h>" || echo 'int f(void) { return 0; }'
echo 'int main(void) { return f(); }'
"""
BUGS = {
    1: "volatile char *volatile p = malloc(2); p[2] = 1;",
    2: '\n#ifdef __OPTIMIZE__\nputs("optimised");\n#endif\n',
    3: "return 3;",
}
WAYS = ("whole", "whole", "shards", "narrowed", "rejected")
TASK = {"kind": "programs", "opt": ["O0", "O2"], "same_output_as": "O0", "flags": ["-I."]}
TASK["generate"] = {"command": ["./generate", "{seed}"], "suffix": ".c", "count": 2}


def test_a_bug_that_was_found_stays_red(histories):
    def history(owner, dice, steps):
        planted, found, ever = set(), set(), set()
        for _ in range(steps):
            if not planted or dice.random() < 0.4:
                planted ^= {dice.choice(sorted(planted if found else BUGS))}
            found &= planted
            tree = {
                f"{n}.h": f"int f(void) {{ {BUGS[n] * (n in planted)} return 0; }}" for n in BUGS
            }
            print(planted)
            owner.become({**tree, "generate": GENERATOR}, tasks={"t": TASK})
            seed = dice.choice([*sorted(planted - found) * 3, 3, 5, 7])
            run, how = ("t-asan-O2", "--seed", str(seed)), dice.choice(WAYS)
            if how == "rejected":
                # A program that does not build for a while has not been mended.
                reached, spoilt = set(), dict.fromkeys(tree, "no C")
                owner.become({**spoilt, "generate": GENERATOR}, tasks={"t": TASK})
                owner.run(*run)
            elif how == "narrowed":
                reached = planted & {seed}
                assert (owner.run(*run, "--programs", "1").status != "passed") == bool(reached)
            else:
                reached = planted & {seed, seed + 1}
                merged = owner.in_full(*run, shards=how == "shards")
                # A shard may still keep the program of a bug that was mended and has come back.
                least, most = bool(reached | found), bool(reached | (planted & ever))
                assert least <= merged.is_red <= most, merged.reasons
                assert merged.is_red or not owner.is_red_when_clean(*run)
            found, ever = found | reached, ever | reached

    histories(history, seed=64, steps=3)
