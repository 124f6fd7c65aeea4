"""When to assess a node, when to take a snapshot of it, and when to warn or stop."""
