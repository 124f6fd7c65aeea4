"""What a process trains: its parameters, their copies, its optimizers' state, and its steps."""
