"""Run this with ALIVE_TV set, to record the answers that the tests beside it play back."""

import json
import os
import sys
from pathlib import Path

import pytest
from played_back import RECORDING

if __name__ == "__main__":
    os.environ["SANMATRIX_RECORD_ANSWERS"] = "1"
    os.environ["RECORD_FROM"] = os.environ["ALIVE_TV"]
    RECORDING.write_text("")
    for path in RECORDING.with_name("answers").iterdir():
        path.unlink()
    code = pytest.main([str(Path(__file__).parent), "--numprocesses=2", *sys.argv[1:]])
    last = {json.loads(line)[0]: line for line in RECORDING.read_text().splitlines(keepends=True)}
    RECORDING.write_text("".join(sorted(last.values())))
    sys.exit(code)
