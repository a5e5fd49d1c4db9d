"""The `runtime` kind: builds a runtime library under the cell, and checks that it has checks."""
