"""Reads and changes IR through LLVM itself, and builds our plugins for that."""
