"""The `programs` kind: builds and runs each file. Smoke and sweep are two settings of it."""
