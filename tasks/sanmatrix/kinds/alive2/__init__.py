"""The `alive2` kind: proves that optimisation kept each function's meaning.

`pairs` makes the IR, `alive_tv` asks the tool one question, and `queries` asks enough of them to
know what an answer is worth. `prover` tries the whole pipeline and then `steps` one pass at a time.
`running` calls both sides on many inputs, and `proofs` makes a case of the conclusion.
"""
