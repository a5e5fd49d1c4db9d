; sanmatrix: skip not yet
