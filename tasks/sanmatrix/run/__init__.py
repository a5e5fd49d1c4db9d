"""The one way to execute under a sanitizer, to judge that, and to keep its files."""
