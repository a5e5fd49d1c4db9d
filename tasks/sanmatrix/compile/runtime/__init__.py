"""A runtime library, built under a cell's sanitizer and opt level, and installed."""
