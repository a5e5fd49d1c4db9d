"""How a source file becomes an instrumented program: one module a language."""
