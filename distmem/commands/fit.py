def add_arguments(p):
    pass


def execute(o):
    pass


__doc__ = "x"
