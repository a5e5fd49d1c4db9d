rules:
  unpinned-uses:
    config:
      # GitHub's own actions go by their major tags. Any other needs a commit hash.
      policies:
        actions/*: ref-pin
        github/*: ref-pin
        "*": hash-pin
  # actionlint does not know `$/` yet. For a called workflow, `./` means the same commit too.
  self-repository:
    ignore: [verification.yml]
