"""The docs against the schema and the code."""

import json
import re

import pytest

from sanmatrix import files, kinds, validation
from sanmatrix.commands.arguments import parser_for
from sanmatrix.kinds import load
from sanmatrix.matrix import placeholders, schema
from support import REPOSITORY

pytestmark = pytest.mark.quick

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text()
    for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
}
SCHEMA = files.schema("matrix")
KINDS = {"P": "programs", "C": "command", "R": "runtime", "L": "reliability", "A": "alive2"}
AXES = {"kind", "sanitizer", "opt", "platform", "threads", "llvm", "axes"}
EXAMPLES = [
    pytest.param(block, id=f"{page}-{index}")
    for page, text in PAGES.items()
    for index, block in enumerate(re.findall(r"```toml\n(.*?)```", text, re.DOTALL))
]


@pytest.mark.parametrize("block", EXAMPLES)
def test_every_example_loads(project, block):
    task = "" if "[tasks." in block else '\n[tasks.t]\nkind = "programs"\ninclude = "*.c"\n'
    assert load(project.matrix(block + task)).cells


def test_the_shipped_schema_has_the_keys_that_the_kinds_declare():
    assert schema.for_kinds(kinds.KINDS.values()) == SCHEMA, "run `nox -s schema`"


def test_the_reference_lists_exactly_the_keys_of_each_kind():
    rows = re.findall(r"^\| `(\w+)` \| ([PCRLA ]+) \|", PAGES["docs/matrix.md"], re.MULTILINE)
    for letter, kind in KINDS.items():
        listed = {key for key, letters in rows if letter in letters}
        assert listed == SCHEMA["$defs"][kind]["properties"].keys() - AXES, kind


@pytest.mark.parametrize(
    ("page", "table"),
    [
        ("compilers", SCHEMA["$defs"]["compiler"]),
        ("alive2", SCHEMA["$defs"]["compiler"]["properties"]["capture"]),
        ("alive2-tool", SCHEMA["properties"]["tools"]["properties"]["alive2"]),
        ("matrix", SCHEMA["properties"]["tools"]["properties"]["rust"]),
        ("matrix", SCHEMA["properties"]["matrix"]),
        ("known", SCHEMA["$defs"]["known"]),
    ],
)
def test_other_tables_have_every_key_on_their_page(page, table):
    text = PAGES[f"docs/{page}.md"]
    assert [
        key
        for key in table["properties"]
        if not re.search(rf"[`.]{key}\b|^{key} =", text, re.MULTILINE)
    ] == []


def test_every_placeholder_and_option_is_documented():
    assert [
        name for name in placeholders.PROGRAM if f"`{{{name}}}`" not in PAGES["docs/matrix.md"]
    ] == []
    for kind in KINDS.values():
        text = "".join(PAGES[f"docs/{page}.md"] for page in (kind, "programs", "platforms"))
        assert [
            name
            for name in re.findall(r"--[\w-]+", parser_for(kinds.KINDS[kind]).format_usage())
            if name not in text
        ] == []


def test_the_example_suppression_meets_its_schema():
    (block,) = re.findall(r"```json\n(.*?)```", PAGES["docs/alive2.md"], re.DOTALL)
    assert validation.first_problem(json.loads(block), files.schema("alive2-suppressions")) is None


def test_links_lead_somewhere_and_the_readme_links_every_page():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            path = (REPOSITORY / page).parent / (target or page.rpartition("/")[2])
            assert path.exists(), (page, target)
            heads = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", head.lower()).replace(" ", "-") for head in heads]
            assert anchor in anchors, (page, target, anchor)
    assert [
        page for page in PAGES if page != "README.md" and f"({page})" not in PAGES["README.md"]
    ] == []


def test_ci_runs_the_readmes_test_command():
    (line,) = re.findall(r"^python3 .* -s tests$", PAGES["README.md"], re.MULTILINE)
    assert line in (REPOSITORY / ".ci" / "run").read_text().splitlines()
