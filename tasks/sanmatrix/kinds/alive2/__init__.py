"""The `alive2` kind: proves that optimisation kept each function's meaning.

`pairs` makes the IR, `alive_tv` asks the tool one question, and `cut_proof` asks enough of them to
know what an answer is worth. `function_proof` tries the whole pipeline, and then one pass at a
time. `both_sides` calls both on many inputs, and `cases` makes an attempt of all that.
"""
