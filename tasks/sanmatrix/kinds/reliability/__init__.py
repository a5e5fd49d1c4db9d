"""The `reliability` kind: repeats a runtime's lifecycles, and measures its memory over time."""
