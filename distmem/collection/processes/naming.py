"""Useful names for processes. Arguments may hold secrets, so only a script's name is taken."""

from __future__ import annotations

import os
import re
import time

import psutil

from distmem.collection.nodes import Facts

WITNESS = "distmem-signal-witness"
OWN_PROGRAMS = (WITNESS, "distmem.monitor.main")
_MAX_LENGTH = 200
_EXEC_SECONDS = 1.0
_INTERPRETER = re.compile(r"(python|pypy|node|perl|ruby|(ba|da|z)?sh)[\d.]*t?")
_PYTHON = re.compile(r"python|pypy")
_HELPER = re.compile(r"from (?:multiprocessing\.|(?=distmem\.))([\w.]+) import")
_TAKES_A_VALUE = ("-W", "-X", "-o")


def program(pid: int) -> tuple[str, bool]:
    """The script or program that a process runs, and whether it is Python."""
    try:
        process = psutil.Process(pid)
        words = _command_line(process) or [process.name()]
    except psutil.Error:
        return "process", False
    name = os.path.basename(words[0].split(" ")[0]) or "process"
    try:
        is_python = bool(_PYTHON.match(os.path.basename(process.exe())))
    except psutil.Error:
        is_python = bool(_PYTHON.match(name))
    script = _script(words[1:]) if _INTERPRETER.fullmatch(name) else None
    return (script or name)[:_MAX_LENGTH].encode(errors="replace").decode(), is_python


def _command_line(process: psutil.Process) -> list[str]:
    """In the middle of exec, a process has memory but no arguments yet."""
    deadline = time.monotonic() + _EXEC_SECONDS
    while not (words := process.cmdline()) and process.memory_info().vms:
        if time.monotonic() > deadline:
            break
        time.sleep(0.001)
    return words


def _script(arguments: list[str]) -> str | None:
    for before, word in zip(["", *arguments], arguments):
        if before == "-m":
            return word
        if re.fullmatch(r"-[A-Za-z]*[ce]", before):  # The code itself.
            helper = _HELPER.search(word)
            return helper and helper[1]
        if word == "-":
            return None
        if not word.startswith("-") and before not in _TAKES_A_VALUE:
            return os.path.basename(word)
    return None


def compose(program_name: str, facts: Facts | None, owner: str | None, rank: int | None) -> str:
    """Such as `train.py`, `rank1/DataLoader-worker/0` or `actor/3/Process-1`."""
    name = (facts and facts.role) or program_name
    rank = facts.rank if facts else rank
    prefix = owner or (None if rank is None else f"rank{rank}")
    return (f"{prefix}/{name}" if prefix else name)[:_MAX_LENGTH]
