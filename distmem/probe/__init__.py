"""All that runs inside the watched process: a greeting, a farewell, and a few counters.

The package uses the standard library alone and imports itself relatively, because
`boot/sitecustomize.py` loads it by path into interpreters that lack distmem. It binds the functions
that it calls at import, so that the job's mocks and monkey patches never see a call of ours.
"""
