"""Reads LLVM IR."""
