"""All that runs a failing case again to explain it. Nothing here changes a verdict."""
