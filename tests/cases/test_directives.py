import pytest

from sanmatrix.cases import strays
from sanmatrix.cases.directives import parse, read
from sanmatrix.errors import ConfigError

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    "line",
    ["// %s", "//%s", "  /* %s */", "/* %s*/", " * %s", "; %s", "# %s", "-- %s", "(* %s *)", "%s"],
)
def test_any_languages_comment_holds_a_directive(line):
    assert parse(line % "sanmatrix: exit 3", "a") == {"exit": 3}


def test_a_string_holds_no_directive():
    assert parse('puts("// sanmatrix: skip x");\n"sanmatrix: skip y"', "a") == {}


def test_inline_output_keeps_its_spaces_and_empty_lines():
    text = "// sanmatrix: stdout  a\n// sanmatrix: stdout\n/* sanmatrix: stdout b */\n"
    assert parse(text, "a") == {"stdout": b" a\n\nb\n"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n// sanmatrix: exitt 3", 'a:2: unknown directive "exitt". Did you mean "exit"'),
        ("// sanmatrix: exit 256", "from 0 to 255"),
        ("// sanmatrix: exit 1\n// sanmatrix: exit 2", "given twice"),
        ("// sanmatrix: skip", "the reason"),
        ("// sanmatrix: args 'a", "No closing quotation"),
        ("// sanmatrix: timeout 0", "number of seconds"),
    ],
)
def test_a_bad_directive_names_its_line_and_cause(text, message):
    with pytest.raises(ConfigError, match=message):
        parse(text, "a")


def test_near_misses_are_read_or_refused_and_prose_is_left_alone(project):
    assert parse("// Sanmatrix : exit 3\n// sanmatrix runs this file", "a") == {"exit": 3}
    with pytest.raises(ConfigError, match="a colon is missing"):
        parse("// sanmatrix stdout x", "a")
    for name in ("a.c", "a.expected", "other.py", "other.expected"):
        project.write(name, "1")
    found = strays.among(project.root, ["a.c"], [f"{strays.NAME}.expected"], ())
    assert [(gap.place, gap.what) for gap in found] == [
        ("a.expected", "it is not read. Name it a.c.expected")
    ]
    assert not read(project.write("a.c", 'puts("// sanmatrix: skip x");'), "a.c").caveats


def test_expected_output_that_can_never_match_is_refused_unread(project):
    with project.write("a.c.expected", "").open("wb") as huge:
        huge.truncate(1 << 36)
    with pytest.raises(ConfigError, match="can never match"):
        read(project.write("a.c", ""), "a.c")
