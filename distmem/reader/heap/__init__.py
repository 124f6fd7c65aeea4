"""The graph of Python objects: what each name keeps alive, and what no name reaches."""
