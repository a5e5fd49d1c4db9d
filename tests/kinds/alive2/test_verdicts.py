"""The verdict on each input: from the real alive-tv if there is one, and from its recorded answers.

Both ways use the real `opt`. record_answers.py writes the recording again.
"""

import json
import os
import re
import shutil

import pytest

from sanmatrix import files, process
from sanmatrix.judge import proofs
from sanmatrix.judge.attempts import FunctionAttempt
from sanmatrix.kinds.alive2 import alive_tv
from sanmatrix.kinds.alive2.cases import optimiser_of
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.function_proof import FunctionProver
from sanmatrix.process import Ending, Finished
from support import DATA, HOST, sources_of

ALIVE_TV = os.environ.get("ALIVE_TV") or shutil.which("alive-tv")
RECORDING = DATA / "alive2" / "answers"

VERDICTS = [
    ("one_right_one_wrong.preopt.ll", "f", "verified", ""),
    ("one_right_one_wrong.preopt.ll", "g", "failed", "Value mismatch"),
    ("floats_print_alike.preopt.ll", "f", "failed", ""),
    ("loop_wrong_at_once.preopt.ll", "f", "failed", ""),
    ("quoted_name.preopt.ll", 'a b$"cé', "failed", ""),
    ("wrong_beside_runtime_call.preopt.ll", "f", "failed", ""),
    ("real_miscompile.ll", "f", "failed", "InstCombine"),
    ("loop_of_ten.preopt.ll", "f", "verified", ""),
    ("harmless_error_line.preopt.ll", "f", "verified", ""),
    ("source_always_ub.preopt.ll", "f", "vacuous", "always undefined"),
    ("source_mostly_ub.preopt.ll", "f", "failed", "Value mismatch"),
    ("more/undefined_branch.ll", "f", "partial", "never checked"),
    ("more/miscompiled_after_a_loop.ll", "f", "failed", "InstCombinePass"),
    ("target_hangs.preopt.ll", "f", "partial", "bound of 16"),
    ("initialiser_changed.preopt.ll", "f", "partial", "initialisers were not compared: @T"),
    ("unnamed_functions.preopt.ll", "0", "verified", ""),
    ("unnamed_functions.preopt.ll", "1", "failed", ""),
    ("callee_gets_inlined.ll", "f", "verified", ""),
    ("invoke.preopt.ll", "f", "unsupported", "invoke"),
    ("return_type_changed.preopt.ll", "f", "unsupported", "type check"),
    ("hard_for_the_solver.preopt.ll", "f", "timeout", ""),
    ("more/loop_wrong_late.preopt.ll", "f", "partial", "bound of 16"),
    ("more/loop_at_the_bound.ll", "f", "verified", ""),
    ("more/loop_past_the_bound.ll", "f", "partial", "bound of 16"),
    ("more/wrong_in_the_last_round.preopt.ll", "f", "failed", ""),
    ("more/nested_loops.ll", "f", "verified", ""),
    ("more/two_exits.preopt.ll", "f", "verified", ""),
    ("more/always_poison.ll", "f", "vacuous", "poison"),
    ("more/poison_aggregate.ll", "f", "vacuous", "poison"),
    ("more/optnone.ll", "f", "partial", "optnone"),
    ("more/dead_block.ll", "f", "verified", ""),
    ("more/noalias.ll", "f", "partial", "stripped of noalias"),
    ("more/relies_on_noalias.preopt.ll", "f", "unsupported", "perhaps falsely"),
    ("more/merged.preopt.ll", "f", "failed", ""),
    ("more/tail_recursion.ll", "f", "partial", "TailCallElimPass"),
    ("more/initializes.ll", "f", "verified", ""),
    ("more/always_undef.ll", "f", "vacuous", "undef"),
    ("more/label_in_a_string.ll", "f", "partial", "get these right: assembly call"),
    ("more/wrong_convention.preopt.ll", "f", "partial", "wrong convention: @g"),
    ("more/wrong_convention.preopt.ll", "hidden", "partial", "linkage"),
    ("more/wrong_convention.preopt.ll", "lost", "failed", "other modules may call it"),
    ("more/inlined_away.ll", "f", "inlined", "steps were proved"),
    ("more/miscompiled_helper.ll", "f", "failed", "InstCombine"),
    ("more/range_of_a_callee.ll", "f", "verified", ""),
    ("more/struct_copy.ll", "f", "partial", "integer copies"),
    ("more/struct_copy.ll", "g", "failed", "InstCombine"),
    ("more/byte_order.preopt.ll", "f", "partial", "data layout"),
    ("more/unseen.preopt.ll", "indirect", "partial", "wrong convention: @(indirect)"),
    ("more/unseen.preopt.ll", "declared", "partial", "wrong convention: @far"),
    ("more/unseen.preopt.ll", "argument", "partial", "wrong convention: @narrow"),
    ("more/unseen.preopt.ll", "result", "partial", "calling convention changed"),
    ("more/unseen.preopt.ll", "overridable", "partial", "linkage"),
    ("more/unseen.preopt.ll", "local", "partial", "not compared: @counter"),
    ("more/unseen.preopt.ll", "throws", "partial", "gained: nounwind"),
    ("more/unseen.preopt.ll", "same", "partial", "gained: a noalias result"),
    ("more/unseen.preopt.ll", "reloads", "partial", "gained: !invariant.load"),
    ("more/unseen.preopt.ll", "helper", "failed", "still used"),
    ("more/escaping.preopt.ll", "sent", "failed", ""),
    ("more/escaping.preopt.ll", "right", "verified", ""),
    ("more/escaping.preopt.ll", "filled", "failed", ""),
    ("more/escaping.preopt.ll", "only_read", "verified", ""),
    ("more/escaping.preopt.ll", "perhaps_set", "failed", ""),
    ("more/escaping.preopt.ll", "copied", "failed", ""),
    ("more/escaping.preopt.ll", "kept", "partial", "a callee may keep its address"),
    ("more/escaping.preopt.ll", "wiped", "partial", "volatile"),
    ("more/escaping.preopt.ll", "aligned", "partial", "align 8 on a parameter"),
    ("more/pointers.preopt.ll", "returned", "partial", "not to return the address of a local"),
    ("more/pointers.preopt.ll", "wrong_returned", "failed", "Value mismatch"),
    ("more/pointers.preopt.ll", "stored", "unsupported", "a callee returns the address of a local"),
    ("more/pointers.preopt.ll", "folded", "verified", ""),
    ("more/pointers.preopt.ll", "wrong_folded", "failed", "Value mismatch"),
    ("more/run.preopt.ll", "quoted", "failed", ""),
    ("more/inlined_miscompile.ll", "f", "failed", "InstCombine"),
    ("more/unmodelled.preopt.ll", "tail", "partial", "a tail call that may reach a local"),
    ("more/unmodelled.preopt.ll", "unwinds", "partial", "a call that may unwind"),
    ("more/unmodelled.preopt.ll", "initializes", "partial", "gained: initializes"),
    ("more/unmodelled.preopt.ll", "tagged", "verified", ""),
    ("more/queue.c", "f", "partial", "inter-procedural"),
    ("more/queue.c", "fetched", "verified", ""),
    ("more/queue.c", "quarter", "verified", ""),
    ("more/queue.c", "spawned", "verified", ""),
    *(("more/poison.preopt.ll", f, "failed", "more poisonous") for f in ("payload", "span", "lane")),
    *(("more/locals.preopt.ll", f, "failed", "") for f in ("ends_early", "starts_again", "ranged", "other_way")),
    *(("more/callees.preopt.ll", f, "failed", "") for f in ("aligned", "plain", "noisy", "wrong_thunk")),
    ("more/callees.preopt.ll", "copied", "unsupported", "Couldn't prove"),
    ("more/callees.preopt.ll", "family", "partial", "gained: the allocator _Znwm"),
    ("more/callees.preopt.ll", "forwards", "partial", "musttail call"),
    ("more/callees.preopt.ll", "trusting", "partial", "its callees were not proved: @noisy"),
    ("more/callees.preopt.ll", "right_thunk", "verified", ""),
    ("more/miscompile_beside_noalias.ll", "f", "failed", "InstCombinePass"),
    ("more/helpers.c", "fourfold", "verified", ""),
    ("more/helpers.c", "lacks_zero", "verified", ""),
    ("more/helpers.c", "is_small", "partial", "not proved: IPSCCPPass"),
    ("more/helpers.c", "price", "verified", ""),
    ("more/helpers.c", "get", "partial", "overwrite what they initialise"),
]  # fmt: skip


class Tape:
    """Stands between the prover and alive-tv. A question is known by its options and its IR."""

    def __init__(self, path, live):
        self.path, self.live = path, live
        self.answers = {} if live else json.loads(path.read_text())

    def run(self, argv, cwd, **limits):
        words = [word for word in argv[1:] if not word.startswith("--smt-to")]
        texts = [(cwd / name).read_text() for name in argv[-2:]]
        question = files.digest(words, texts)[:12]
        if self.live:
            done = process.run(argv, cwd=cwd, **limits)
            # The echo of the IR is long, and says nothing that the verdict needs.
            said = done.stdout.decode().split("\n")
            needed = rf"^(Summary|ERROR|WARNING|  \d+ \w)|{alive_tv.LOCAL_RESULT.pattern}"
            kept = [line for line in said if re.search(needed, line)]
            self.answers[question] = [done.code, done.ending.value, "\n".join([*kept, ""])]
            return done
        assert question in self.answers, "a new question: run record_answers.py"
        code, ending, output = self.answers[question]
        return Finished(code=code, ending=Ending(ending), stdout=output.encode())


@pytest.mark.own_controls
@pytest.mark.parametrize("live", [False, True], ids=["recorded", "live"])
@pytest.mark.parametrize(("file", "function", "status", "text"), VERDICTS)
def test_verdict(project, monkeypatch, live, file, function, status, text):
    recording = "SANMATRIX_RECORD_ANSWERS" in os.environ
    if live and not ALIVE_TV:
        pytest.skip("no alive-tv: set ALIVE_TV")
    if recording and not live:
        pytest.skip("the answers are being recorded")
    project.copy("alive2")
    for path in project.root.glob("more/*.c.in"):
        path.rename(path.with_suffix(""))
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "*.ll"')
    tape = Tape(RECORDING / f"{files.slug(f'{file} {function}')}.json", live)
    monkeypatch.setattr(alive_tv, "process", tape)
    if file.endswith(".c") and not live and HOST != "linux-x86_64":
        pytest.skip("the answers are to another platform's IR")
    with project.opened() as run:
        pair = sources_of(run).pair(file)
        alive = alive_tv.AliveTv(
            path=ALIVE_TV or "alive-tv", scratch=run.space.scratch, memory_mib=4096
        )
        seconds = 2 if status == "timeout" else 120
        prover = CutProver(tool=alive, ir=optimiser_of(run).tool, unroll=16)
        needed = pair.why_needed(function)
        proving = None if needed else FunctionProver(prover, pair).prove(function, seconds)
    if recording:
        files.write_json(tape.path, tape.answers)
    result = proofs.claim_of(FunctionAttempt(proving=proving, needed=needed))
    assert result.status == status, result
    assert text in " ".join([result.reason, *result.caveats, result.guilty_pass or ""])
    assert bool(result.caveats) == (status == "partial")


def test_a_crash_of_alive_tv_says_nothing_of_the_function():
    answer = alive_tv.read(Finished(code=-11, stdout=summary(1, 0, 0, 0)))
    assert answer.said is alive_tv.Said.INCONCLUSIVE


def test_alive_tv_that_the_system_kills_is_short_of_memory():
    assert alive_tv.read(Finished(code=-9)).said is alive_tv.Said.TIMEOUT


def summary(*counts):
    words = ["correct transformations", "incorrect transformations"]
    words += ["failed-to-prove transformations", "Alive2 errors"]
    lines = (f"  {count} {text}\n" for count, text in zip(counts, words, strict=True))
    return f"Summary:\n{''.join(lines)}".encode()


@pytest.mark.parametrize(
    ("code", "output"),
    [
        (0, summary(0, 0, 0, 0)),
        (0, summary(2, 0, 0, 0)),
        (0, b"Transformation seems to be correct!\n"),
        (255, b"Source file is broken\n"),
    ],
)
def test_output_without_exactly_one_verdict_is_no_proof(code, output):
    assert alive_tv.read(Finished(code=code, stdout=output)).said is alive_tv.Said.BROKEN
