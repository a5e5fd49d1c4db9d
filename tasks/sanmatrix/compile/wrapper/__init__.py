"""The compiler that a project's own build gets: clang, with the cell having the last word."""
