"""Coverage in the format of lcov, which genhtml and coverage services read. A count is 0 or 1."""

from __future__ import annotations

from sanmatrix.facts.coverage import Coverage
from sanmatrix.reports.text import one_line


def render(coverage: Coverage) -> str:
    lines = []
    for path, file in coverage.files.items():
        counts = {**dict.fromkeys(file.missed, 0), **dict.fromkeys(file.hit, 1)}
        lines.append(f"SF:{one_line(path)}")
        lines += [f"FN:{each.line},{one_line(each.name)}" for each in file.functions]
        lines += [f"FNDA:{each.reached:d},{one_line(each.name)}" for each in file.functions]
        lines += [f"DA:{line},{counts[line]}" for line in sorted(counts)]
        lines += [f"LF:{file.total}", f"LH:{file.reached}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines)
