from pathlib import Path

import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.sanitizers import options

pytestmark = pytest.mark.quick


def test_all_variables_agree_and_only_its_tool_gets_a_suppression_file():
    env = options.environment({"log_path": "/a b,c:d"}, {"lsan": Path("x.supp")})
    assert env.pop("LSAN_OPTIONS") == 'log_path="/a b,c:d":suppressions=x.supp'
    assert {text.partition(":ignore_")[0] for text in env.values()} == {'log_path="/a b,c:d"'}
    assert {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "MSAN_OPTIONS"} <= set(env)


def test_a_value_that_cannot_be_quoted_is_refused():
    with pytest.raises(ConfigError, match="both kinds of quote"):
        options.environment({"log_path": "'\""}, {})


def test_misspelt_and_reserved_options_are_refused():
    assert options.refusal("detect_leaks") is None
    assert "detect_leaks" in options.refusal("detect_leak")
    assert "cannot be set" in options.refusal("log_path")


def test_suppressions_are_sorted_by_tool():
    texts = [("a", "# why\r\nleak: f\r\nrace:a::b\r\n"), ("b", "leak:g"), ("empty", "")]
    assert options.split_suppressions(texts) == {"lsan": "leak:f\nleak:g\n", "tsan": "race:a::b\n"}


@pytest.mark.parametrize(("line", "words"), [("leek:f", "leak"), ("leak:", "needs a pattern")])
def test_a_bad_suppression_is_named_with_its_line(line, words):
    with pytest.raises(ConfigError, match=f"a.supp:2: .*{words}"):
        options.split_suppressions([("a.supp", f"\n{line}")])
