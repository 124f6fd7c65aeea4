"""Starts a script in any Python, and reads it from this process."""

import contextlib
import sys
import textwrap

from distmem.reader import snapshot
from distmem.reader.cpython.frames import Frames
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.heap.follow import Follower
from distmem.reader.memory import Memory
from distmem.reader.records import Request
from tests.helpers import MIB, script, started

# A script calls ready() where it is to be read. One that does not is read at its end.
READY = """
import collections, gc, threading
def ready(*words):
    print(*words, flush=True)
    sys.stdin.readline()
def blocks(count): return [os.urandom(MIB) for _ in range(count)]
"""


class Job:
    def __init__(self, process):
        self.process = process
        self.said = self._hear()
        self.memory = Memory(process.pid)
        self.interpreter = Interpreter(self.memory)

    def _hear(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line.split()

    def go_on(self):
        print(file=self.process.stdin, flush=True)
        self.said = self._hear()
        self.memory.refresh()

    def take(self, deep=False, **request):
        return snapshot.take(self.memory, self.interpreter, Request(deep, deep, **request), 0)

    def paths(self, deep=False):
        """The heaviest of each name."""
        names, found = [], {}
        for path in self.take(deep).paths:
            names.append(("" if path.parent is None else names[path.parent]) + path.label)
            found.setdefault(names[-1], path)
        return found

    def sizes(self, deep=False):
        return {name: round(path.bytes / MIB) for name, path in self.paths(deep).items()}

    def fill(self, *labels):
        follower = Follower(self.interpreter, Frames(self.interpreter.objects))
        fills = [(follower.fill(address), w) for address, w in follower.find(labels).items()]
        return [round(sum(fill[at] * weight for fill, weight in fills)) for at in (0, 1)]

    def line(self, site):
        file, _, number = site.rpartition(":")
        with open(file) as source:
            return source.readlines()[int(number) - 1].strip()


@contextlib.contextmanager
def job(directory, source, python=sys.executable, **variables):
    path = script(directory, READY + textwrap.dedent(source) + "\nready()")
    with started([python, path], variables, stdin=-1) as process:
        with contextlib.closing((reading := Job(process)).memory):
            yield reading
