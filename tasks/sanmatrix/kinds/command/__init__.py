"""The `command` kind: the project's own build and test commands, under the cell."""
