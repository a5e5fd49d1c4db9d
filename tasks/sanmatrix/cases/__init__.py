"""Which programs there are, what each expects, and which findings are accepted."""
