"""Each output is parsed as its reader would, and users' text must come back as text."""

import json
import re
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from sanmatrix.facts.extras import Endurance, Memory, Proof
from sanmatrix.facts.gaps import Gap, Level
from sanmatrix.reports import annotations, text

pytestmark = pytest.mark.quick

HOSTILE = (
    "</script><img src=x>\"' ]]> a|b `c` [l](u) **b** &amp; %0A, ##[error]"
    "\n```\n# h\n::error::x\r\x00\x1b[31m\udcff\ufffe end"
)
SHOWN = text.printable(HOSTILE)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def hostile(desk):
    said = dict.fromkeys(("message", "detail", "rerun", "replay"), HOSTILE)
    record = desk.add(
        desk.bug(HOSTILE, **dict.fromkeys(("message", "source", "report", "function"), HOSTILE)),
        desk.case("wrong-output", HOSTILE + ".c", caveats=(HOSTILE,), **said),
        cell={"task": HOSTILE},
        into="x",
        reasons=[HOSTILE],
        gaps=[Gap(kind="not-run", message=HOSTILE, level=Level.SAID)],
    )
    assert not desk.passes()
    return record


def test_the_page_runs_and_fetches_nothing(desk, hostile):
    page = Page(desk.read("index.html"))
    assert not {"script", "img", "link"} & {tag for tag, _ in page.tags}
    targets = {f"#{attributes.get('id')}" for _, attributes in page.tags}
    assert {attributes["href"] for tag, attributes in page.tags if tag == "a"} <= targets
    assert f"7 | {SHOWN}" in page.text


def test_junit_gives_the_text_back(desk, hostile):
    case = ElementTree.fromstring(desk.read("junit.xml")).find("testsuite/testcase")
    assert case.get("name") == case.find("failure").text == SHOWN


def test_markdown_gains_no_markup(desk, hostile):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = Page(parser.render(desk.read("summary.md")))
    tags = [tag for tag, _ in page.tags]
    assert not {"script", "img", "a", "h1", "em"} & set(tags)
    assert [tags.count(tag) for tag in ("td", "strong", "pre", "code")] == [5, 1, 3, 3]
    assert f"7 | {SHOWN}" in page.text
    assert f"cases: {text.one_line(HOSTILE)}" in page.text


def test_an_annotation_is_one_line_that_decodes_to_the_text(hostile):
    first, second = annotations.for_record(hostile)
    found = re.fullmatch(r"::error file=([^,:]*),line=7,title=[^,:]*::(.*)", first)
    assert unquote(found[2]).startswith(SHOWN.replace("##[", "## ["))
    assert len(f"{first}\n{second}".splitlines()) == 2


def test_the_terminal_prints_no_workflow_command(desk, hostile, capsys):
    desk.passes()
    assert not re.search(r"(?m)^\s*::|##\[|\x1b", capsys.readouterr().out)


def test_annotations_are_one_a_bug_and_at_most_ten(desk):
    record = desk.add(desk.bug("a.c"), desk.bug("b.c"))
    (command,) = annotations.for_record(record, "sub")
    assert command.startswith("::error file=sub/a.c,line=7,title=segv in t-")
    many = desk.add(*(desk.case("crash", f"{number}.c") for number in range(12)))
    assert len(list(annotations.for_record(many))) == 10
    assert not list(annotations.for_record(desk.add(desk.case("crash", tolerated=True))))
    (command,) = annotations.for_record(desk.add(status="error", reasons=["no clang"]))
    assert command.endswith("::no clang")


def test_sarif_has_each_bug_once_at_an_encoded_place_under_the_root(desk):
    for opt in ("O0", "O2"):
        outside = desk.bug("b.c", file="/usr/include/x.h", fingerprint="f2")
        desk.add(desk.bug("d/a b#é:\udcff.c"), outside, cell={"opt": opt})
    desk.passes()
    (run,) = json.loads(desk.read("findings.sarif"))["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [
        ("d/a%20b%23%C3%A9%3A%FF.c", 7),
        ("b.c", 1),
    ]
    assert run["results"][0]["partialFingerprints"] == {"sanmatrix/v1": "f1"}


def test_the_step_summary_is_appended_and_stays_under_a_mebibyte(desk, monkeypatch):
    path = desk.project.write("step.md", "earlier\n" * 50_000)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    desk.add(*(desk.case("crash", f"{number}.c", detail="é" * 3000) for number in range(200)))
    desk.passes()
    summary = path.read_text(encoding="utf-8")
    assert summary.startswith("earlier\n" * 50_000 + "\n## sanmatrix: FAILED")
    assert "cut short" in summary
    assert summary.count("```") % 2 == 0
    assert path.stat().st_size < 1 << 20


def test_the_page_shows_proofs_and_memory(desk):
    failed = desk.case(
        "failed",
        "a.ll::f",
        detail="i8 %x = 1",
        facts=Proof(file="a.ll", function="f", guilty_pass="GVNPass"),
    )
    partial = desk.case("partial", "a.ll::g", caveats=("16 rounds only",))
    desk.add(failed, partial, cell={"kind": "alive2"})
    memory = Memory(samples=((0, 4), (5, 8)), count=2, growth_mib=4, limit_mib=64)
    desk.add(cell={"kind": "reliability", "task": "r"}, facts=Endurance(memory=memory))
    desk.passes()
    page = Page(desk.read("index.html"))
    for part in ("i8 %x = 1", "guilty pass: GVNPass", "16 rounds only", "grew 4 MiB, limit 64"):
        assert part in page.text
    assert dict(page.tags)["polyline"]["points"] == "44.0,71.2 350.0,30.4"


def test_a_failing_case_does_not_hide_a_missing_shard(desk):
    desk.add(desk.bug(), shard=(1, 2))
    desk.passes()
    assert "shard 2/2 has no record" in desk.read("index.html").partition("</header>")[0]
    (run,) = json.loads(desk.read("findings.sarif"))["runs"]
    (invocation,) = run["invocations"]
    assert "shard 2/2 has no record" in str(invocation["toolExecutionNotifications"])
    assert (invocation["executionSuccessful"], len(run["results"])) == (True, 1)
