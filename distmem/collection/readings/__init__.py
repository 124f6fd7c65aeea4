"""A few figures from inside each Python process, read from outside about once a second."""
