"""The docs against the schema and the code."""

import json
import re

import pytest

import reference_tables
from sanmatrix import files, kinds, validation
from sanmatrix.kinds import load
from sanmatrix.matrix import placeholders, schema
from support import REPOSITORY

pytestmark = pytest.mark.quick

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text(encoding="utf-8")
    for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
}
SCHEMA = files.schema("matrix")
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


def test_each_generated_table_stands_once_and_is_up_to_date():
    names = [name for text in PAGES.values() for name in reference_tables.names_in(text)]
    assert sorted(names) == sorted(reference_tables.TABLES)
    stale = [page for page, text in PAGES.items() if reference_tables.refreshed(text) != text]
    assert stale == [], "run `nox -s reference`"


@pytest.mark.parametrize(
    ("page", "table"),
    [
        ("alive2", SCHEMA["$defs"]["compiler"]["properties"]["capture"]),
        ("alive2-tool", SCHEMA["properties"]["tools"]["properties"]["alive2"]),
        ("matrix", SCHEMA["properties"]["tools"]["properties"]["rust"]),
        ("matrix", SCHEMA["properties"]["matrix"]),
    ],
)
def test_other_tables_have_every_key_on_their_page(page, table):
    text = PAGES[f"docs/reference/{page}.md"]
    assert [
        key
        for key in table["properties"]
        if not re.search(rf"[`.]{key}\b|^{key} =", text, re.MULTILINE)
    ] == []


def test_every_placeholder_is_documented():
    assert [
        name
        for name in placeholders.PROGRAM
        if f"`{{{name}}}`" not in PAGES["docs/reference/matrix.md"]
    ] == []


def test_the_example_suppression_meets_its_schema():
    (block,) = re.findall(r"```json\n(.*?)```", PAGES["docs/reference/alive2.md"], re.DOTALL)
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


def test_the_guide_and_the_manual_stay_short():
    words = {page: len(text.split()) for page, text in PAGES.items()}
    assert sum(count for page, count in words.items() if page.startswith("docs/guide/")) < 4500
    assert sum(words.values()) < 21_000


def test_ci_runs_the_readmes_test_command():
    (line,) = re.findall(r"^python3 .* -s tests$", PAGES["README.md"], re.MULTILINE)
    assert line in (REPOSITORY / ".ci" / "run").read_text().splitlines()
