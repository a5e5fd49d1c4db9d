"""Programs from a generator."""

import pytest

from support import documented, why

# By its seed, a program is sound, is no C, never ends, differs when optimised, or overflows.
GENERATOR = """\
#!/bin/sh
body='return 0;'
case $(($2 % 10)) in
  1) body='nonsense' ;;
  2) body='
#ifdef __OPTIMIZE__
return 9;
#endif
for (volatile int i;; i = 0) {}' ;;
  3) body='
#ifdef __OPTIMIZE__
puts("fast");
#endif
' ;;
  4) body='volatile int n = 2147483647; n += count;' ;;
esac
printf '#include <stdio.h>\\nint main(int count, char **words) { %s }\\n/*%*s*/' "$body" $((99 - $2)) '' > "$4"
"""


@pytest.fixture
def fuzz(project):
    project.write("make-one", GENERATOR)
    task = documented("generate").replace("csmith", "./make-one").replace("500", "20")
    project.matrix(
        task.replace("kind =", 'timeout = 1\nsanitizer = "ubsan"\nkind =').replace(
            '["O0", "O2"]', '"O2"'
        )
    )
    return project


def test_the_smallest_program_of_each_bug_is_kept_with_its_seed(fuzz):
    record = fuzz.run("fuzz", "--seed", "1")
    red = {each.id.rpartition("/")[2]: each for each in record.cases if each.is_red}
    assert {name: each.status for name, each in red.items()} == {
        "13.c": "wrong-output",
        "14.c": "finding",
    }
    assert {path.name for path in fuzz.root.glob("build/results/*/generated/*")} == {*red}
    said = "4 failed, 12 passed, 2 rejected by the compiler, 2 without an end"
    assert f"20 programs were generated: {said}" in record.notes
    assert "only its seed makes it again" in why(fuzz.run("fuzz", "--changed"))
    assert red["13.c"].rerun.endswith("--seed 13 --programs 1")
    again = fuzz.run("fuzz", "--seed", "13", "--programs", "1", "--blame")
    assert (again.partial, len(again.cases), bool(again.cases[0].blame)) == (True, 1, True)


def test_shards_and_runs_have_seeds_of_their_own(fuzz):
    fuzz.write("make-one", '#!/bin/sh\necho "int main(void) { return 0; }" > "$4"')
    fuzz.edit("matrix.toml", "= 20", "= 4")
    fuzz.edit(
        "matrix.toml",
        "kind =",
        'known = [{ fingerprint = "0123456789abcdef", reason = "r" }]\nkind =',
    )

    def seeds(*words):
        record = fuzz.run("fuzz", *words)
        assert record.status == "passed", why(record)
        return [int(each.id.rpartition("/")[2][:-2]) for each in record.cases]

    assert [seeds("--seed", "5", "--shard", f"{n}/2") for n in (1, 2)] == [[5, 7], [6, 8]]
    assert seeds() != seeds()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("exit 3", "the generator, at seed"),
        ("true", "the generator wrote no program"),
        ('echo nonsense > "$4"', "20 of the 20 generated programs were passed over"),
    ],
)
def test_a_generator_that_gives_nothing_to_check_is_an_error(fuzz, script, said):
    fuzz.write("make-one", f"#!/bin/sh\n{script}")
    record = fuzz.run("fuzz")
    assert (record.status, said in why(record)) == ("error", True), why(record)


def test_include_names_what_the_setup_wrote(project):
    write = '["sh", "-c", "echo \'int main(void) { return 0; }\' > {setup}/made.c"]'
    project.programs(f"setup = [{write}]", include="{setup}/*.c", sanitizer="none")
    record = project.run()
    assert [each.id.rpartition("/")[2] for each in record.cases] == ["made.c"], why(record)
