"""The `alive2` kind: proves that optimisation kept each function's meaning.

`pairs` makes the IR, `alive_tv` asks the tool one question, `checker` asks enough of them to know
what an answer is worth, `prover` weakens the claim or finds the guilty pass, and `proofs` makes
a case of the conclusion.
"""
