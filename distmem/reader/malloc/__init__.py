"""The allocators' own books, read without their locks: one module for each."""
