"""What a session's clients lend to its agent: tools, executors and hooks."""
