"""From sources to instrumented programs and runtimes, through one cache."""
