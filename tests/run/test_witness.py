"""Which programs are expected to load the witness."""

import shutil
import sys
from pathlib import Path

import pytest

from sanmatrix.run import witness

pytestmark = [pytest.mark.quick, pytest.mark.skipif(sys.platform != "linux", reason="needs ELF")]


def test_only_a_whole_dynamic_program_without_setuid_should_have_noted(tmp_path):
    program = Path(shutil.copy(sys.executable, tmp_path / "program"))
    assert witness.should_have_noted(str(program))
    program.chmod(0o4755)
    assert not witness.should_have_noted(str(program))
    program.chmod(0o755)
    for data in (program.read_bytes()[:40], b"#!/bin/sh\n", b""):
        program.write_bytes(data)
        assert not witness.should_have_noted(str(program))
