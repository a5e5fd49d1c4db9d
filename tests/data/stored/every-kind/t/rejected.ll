; sanmatrix: compile-fail
not IR
