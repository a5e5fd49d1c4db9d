"""The guide's compiler, from a few forms of Python's syntax to LLVM IR.

Its bug: it takes a function that only returns a value for pure, whatever that calls.
"""

import ast
import itertools
import sys
from pathlib import Path

NUMBERS = itertools.count()


def value(node):
    """Print the instructions of an integer or a call, and return its operand."""
    if isinstance(node, ast.Constant):
        return node.value
    arguments = ", ".join(f"i32 {value(each)}" for each in node.args)
    result = f"%v{next(NUMBERS)}"
    print(f"  {result} = call i32 @{node.func.id}({arguments})")
    return result


print("declare i32 @next_id()\ndeclare i32 @show(i32)")
for function in ast.parse(Path(sys.argv[1]).read_text()).body:
    pure = len(function.body) == 1
    print(f"define i32 @{function.name}(){' memory(none)' * pure} {{")
    results = [value(statement.value) for statement in function.body]
    print(f"  ret i32 {results[-1]}\n}}")
