"""Small training loops, as each library's users write them. None gives distmem a hint.

Each takes the seconds to train for, and ends by printing its true parameter count and step rate.
"""
