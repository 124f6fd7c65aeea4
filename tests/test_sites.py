"""The line that adds to a holder, with no tracing and no source file."""

import pytest

from tests.helpers import VERSIONS, python_of
from tests.reading import job

SOURCE = """
    import functools, io, subprocess
    class Log:
        def __init__(self):
            self.rows = []
        def write(self, row):
            self.rows.append(
                row
            )
    class Other:
        def add(self, row):
            self.rows.append(row)
    class Node:
        pass
    @functools.lru_cache(None)
    def features(key):
        return key
    def recorder():
        seen = []
        return lambda item: seen.append(item)
    def never_called(history):
        history.append(1)
    def train():
        history, by_step, text, record = [], {}, bytearray(), recorder()
        global mean
        for step in range(100):
            history.append(step)
            by_step[step] = len(history)
            text += b"x"
            mean = 0.9 * mean + step
            logs["loss"].append(step)
            logs["reward"].extend([step])
            log.write(step)
            features(step)
            record(step)
            node = Node()
        ready(len(history))
    mean, logs, log, other = 0, {"loss": [], "reward": []}, Log(), Other()
    train()
"""
LINES = {
    ("train().history",): "history.append(step)",
    ("train().by_step",): "by_step[step] = len(history)",
    ("train().text",): 'text += b"x"',
    ("mean",): "mean = 0.9 * mean + step",
    ("logs", "['loss']"): 'logs["loss"].append(step)',
    ("log", ".rows"): "self.rows.append(",
    ("features",): "features(step)",
    ("train().record", ".<closure>.seen"): "return lambda item: seen.append(item)",
    ("unreachable Node",): "node = Node()",
}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_way_of_adding(tmp_path, version):
    with job(tmp_path, SOURCE, python_of(version)) as read:
        sites = read.take(holders=list(map(list, LINES))).sites
        assert [site and read.line(site) for site in sites.values()] == list(LINES.values())


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.12", "3.14t"])
def test_of_two_lines_that_could_add_it_is_the_one_that_runs(tmp_path, version):
    source = """
        history = []
        def train(is_fixed):
            while True:
                if is_fixed:
                    history.append(0)
                elif history is not None:
                    history.append(time.sleep(0.002))
                else:
                    history.append(1)
                time.sleep(0.02)
        threading.Thread(target=train, args=[False], daemon=True).start()
    """
    with job(tmp_path, source, python_of(version)) as read:
        site = read.take(holders=[["history"]], patience_seconds=20).sites["history"]
        assert read.line(site) == "history.append(time.sleep(0.002))"


def test_where_a_library_adds_it_is_the_users_call(tmp_path):
    source = """
        import logging.handlers
        handler = logging.handlers.BufferingHandler(10**9)
        logger = logging.Logger("train")
        logger.addHandler(handler)
        def train():
            while True:
                logger.warning("step")
        threading.Thread(target=train, daemon=True).start()
    """
    with job(tmp_path, source) as read:
        site = read.take(holders=[["handler", ".buffer"]], patience_seconds=30).sites
        assert read.line(site["handler.buffer"]) == 'logger.warning("step")'


@pytest.mark.parametrize(
    ("starter", "line"),
    [
        ("threads", "futures.ThreadPoolExecutor().submit(time.sleep, 1)"),
        ("processes", "os.popen('true')"),
    ],
)
def test_the_line_that_starts_a_thread_or_a_process(tmp_path, starter, line):
    source = f"""
        from concurrent import futures
        def work():
            while True:
                {line}
                time.sleep(0.02)
        threading.Thread(target=work, daemon=True).start()
        time.sleep(1)
    """
    with job(tmp_path, source) as read:
        assert read.line(read.take(starter=starter, patience_seconds=30).sites[starter]) == line


def test_the_line_is_the_running_codes_though_its_file_has_been_edited(tmp_path):
    with job(tmp_path, "kept = []\nkept.append(1)") as read:
        lines = (tmp_path / "job.py").read_text().splitlines()
        (tmp_path / "job.py").write_text("kept.append(2)")
        site = read.take(holders=[["kept"]]).sites["kept"]
    assert site == f"{tmp_path}/job.py:{lines.index('kept.append(1)') + 1}"
