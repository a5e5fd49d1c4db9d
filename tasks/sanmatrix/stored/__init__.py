"""The formats on disk, their readers for every release, and which files are ours."""
