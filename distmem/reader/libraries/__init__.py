"""What particular libraries say of a process, read from their own objects."""
