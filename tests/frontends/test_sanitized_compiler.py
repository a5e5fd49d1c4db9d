"""A compiler that is under test itself."""

import pytest

from support import case, documented, gaps, statuses, why

TOYC = """\
#include <stdio.h>
#include <stdlib.h>
static int refuse(void) {
  return puts("error: no") > 0;
}
int main(int count, char **words) {
  volatile char *token = malloc(4);
  FILE *source = fopen(words[1], "r");
  int length = 0, refused = 0;
  for (int letter; (letter = fgetc(source)) >= 0;) {
    if (letter == 'x') token[length++] = 1;
    refused |= letter == '!';
  }
  if (refused) return refuse();
  puts("define i32 @main() { ret i32 0 }");
}
"""


@pytest.fixture
def toy(project):
    project.write("toyc.c", TOYC)
    project.write("tests/fits.toy", "xxxx")
    project.matrix(documented("sanitized-compiler"))
    return project


def test_its_bug_is_one_finding_of_the_cases_that_reach_it(toy):
    toy.write("tests/long.toy", "xxxxx")
    toy.write("tests/refused.toy", "# sanmatrix: compile-fail\n!xxxxx")
    for _ in range(2):
        record = toy.run("spec")
        assert list(statuses(record).values()) == ["passed", "finding", "finding"], why(record)
    found = {(f.compiler, f.place, f.fingerprint) for c in record.cases for f in c.findings}
    ((name, place, fingerprint),) = found
    assert (name, place) == ("toy", "toyc.c:11")
    assert case(record, "evidence/asan/toy").status == "passed"
    accepted = f'known = [{{ fingerprint = "{fingerprint}", reason = "r" }}]\ncoverage = true'
    toy.matrix(documented("sanitized-compiler") + accepted)
    record = toy.run("spec")
    assert (record.status, statuses(record)["tests/long.toy"]) == ("passed", "known"), why(record)
    assert 3 in record.coverage.files["toyc.c"].missed


def test_a_report_of_it_during_its_setup_is_a_gap_until_the_setup_changes(toy):
    toy.write("prelude", "xxxxx")
    toy.edit(
        "matrix.toml",
        '{setup}/toyc"]]\nsetup_inputs = [',
        '{setup}/toyc; {setup}/toyc prelude || :"]]\nsetup_inputs = ["prelude", ',
    )
    for _ in range(2):
        assert "heap-buffer-overflow at toyc.c:11" in gaps(toy.run("spec"))["not-judged"]
    toy.write("prelude", "x")
    assert "not-judged" not in gaps(toy.run("spec"))


def test_it_has_options_of_its_own(toy):
    toy.edit("matrix.toml", "options =", "#")
    assert [f.kind for f in toy.run("spec").cases[0].findings] == ["memory-leak"]


def test_one_that_was_built_without_the_sanitizer_is_no_evidence(toy):
    toy.edit("matrix.toml", "$CC", "{clang}")
    assert "no program with ASan in it ran" in why(toy.run("spec"))


@pytest.mark.slow
def test_its_bug_is_reduced(toy):
    toy.write("tests/long.toy", "some words, xx and then xxxx\n")
    record = toy.run("spec", "--only", "long.toy", "--reduce", "--reduce-seconds", "20")
    smallest = (toy.root / record.cases[0].reduced).read_text()
    assert smallest.count("x") >= 5
    assert len(smallest) < 20
