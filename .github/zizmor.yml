rules:
  unpinned-uses:
    config:
      # GitHub's own actions go by their major version; any other needs a commit's hash.
      policies:
        "actions/*": ref-pin
        "*": hash-pin
  # It asks for `uses: $/...`, which actionlint 1.7 rejects.
  self-repository:
    disable: true
