"""Memcheck's XML: whole, cut off and damaged."""

import pytest

from sanmatrix.sanitizers.parsers import valgrind

pytestmark = pytest.mark.quick

XML = """\
<?xml version="1.0"?>
<valgrindoutput>
<error>
  <threadname>R&D <1></threadname>
  <kind>InvalidWrite</kind>
  <what>Invalid write of size 1</what>
  <stack>
    <frame>
      <fn>put&lt;int&gt;</fn>
      <dir>/src</dir>
      <file>a.cpp</file>
      <line>5</line>
    </frame>
  </stack>
</error>
<suppcounts>
  <pair>
    <count>2</count>
    <name>accepted</name>
  </pair>
</suppcounts>
</valgrindoutput>
"""


def parse(text):
    return valgrind.parse(text.splitlines(keepends=True))


def test_an_error_in_a_thread_whose_name_is_no_xml_is_read():
    parsed = parse(XML)
    ((frame,),) = parsed.reports[0].stacks
    assert (frame.function, frame.line) == ("put<int>", 5)
    assert (parsed.failures, parsed.suppressed) == ([], {"accepted": 2})


def test_an_error_counts_as_soon_as_its_kind_is_written():
    for end in range(len(XML)):
        parsed = parse(XML[:end])
        assert (bool(parsed.reports), parsed.failures) == ("</kind>" in XML[:end], [])


def test_damage_that_hides_an_error_is_a_failure():
    assert "cannot be read" in parse(XML.replace("<kind>", "<<kind>")).failures[0]
