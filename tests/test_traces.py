import json

import pytest

import distmem
from distmem.recording import traces
from tests.helpers import MIB, cli, leaks, one_line_error

ROWS = [
    (t, name, 100 * MIB + t * rate * MIB)
    for t in range(90)
    for name, rate in (("learner", 2), ("actor", 0))
]
CSV = "seconds,node,resident_bytes\n" + "".join(f"{t},{name},{size}\n" for t, name, size in ROWS)
LEARNER = [(t, size / MIB) for t, name, size in ROWS if name == "learner"]
LINES = CSV.splitlines(keepends=True)
FORMS = {
    "clean": CSV,
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "spaces": CSV.replace(",", " , "),
    "title and gaps": "Memory of run 7\n\n" + CSV.replace("\n40,", "\n\n,,\n40,"),
    "header in words": CSV.replace("seconds,node,resident_bytes", "Seconds,Node,Resident Bytes"),
    "missing samples": CSV + "89.5,actor,NaN\n89.6,actor,\n",
    "backwards": LINES[0] + "".join(reversed(LINES[1:])),
    "two files joined": "".join(LINES[:50] + LINES[:1] + LINES[50:]),
    "grouped digits": "node,resident_bytes,seconds\n"
    + "".join(f'{n},"{s:,}",{t}\n' for t, n, s in ROWS),
    "decimal commas": "seconds;node;resident_bytes\n"
    + "".join(f"{t},5;{n};{s}\n" for t, n, s in ROWS),
    "unix times": LINES[0] + "".join(f"{t + 1.7e9},{n},{s}\n" for t, n, s in ROWS),
}


def load(tmp_path, text, **settings):
    (tmp_path / "trace").write_bytes(text.encode())
    return distmem.load(tmp_path / "trace", **settings)


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, form):
    report = load(tmp_path, FORMS[form])
    assert [(node.name, node.verdict) for node in report.nodes] == [
        ("learner", "leak"),
        ("actor", "stable"),
    ]
    assert report.nodes[0].bytes_per_second == pytest.approx(2 * MIB)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            "CMDLINE python a.py\n"
            + "".join(f"MEM {mib:f} {1.7e9 + t:.4f}\n" for t, mib in LEARNER)
            + "MEM 3",
            "main",
        ),
        (
            "".join(
                f"MEM 9.0 {1.7e9 + t}\nCHLD 0 {mib} {1.7e9 + t}\nFUNC f 1 2 3 4\n"
                for t, mib in LEARNER
            ),
            "child/0",
        ),
        (
            "# Elapsed time   CPU (%)     Real (MB)   Virtual (MB)\n"
            + "".join(f"{t:9.3f} 5.0 {mib:9.3f} 999.0\n" for t, mib in LEARNER),
            "main",
        ),
        (
            "elapsed_time,nproc,cpu,mem_real,mem_virtual\n"
            + "".join(f"{t},1,5.0,{mib},999\n" for t, mib in LEARNER),
            "main",
        ),
    ],
    ids=["mprof", "mprof children", "psrecord", "psrecord csv"],
)
def test_other_tools_traces(tmp_path, text, name):
    report = load(tmp_path, text)
    assert leaks(report) == [name]
    assert report.nodes[0].bytes_per_second == pytest.approx(2 * MIB)


def test_time_left_is_against_the_given_limit_for_all_nodes_together(tmp_path):
    assert load(tmp_path, CSV).nodes[0].seconds_to_limit is None
    assert load(tmp_path, CSV, limit_mb=1378).nodes[0].seconds_to_limit == pytest.approx(
        500, rel=0.01
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hello\n", "seconds,node,resident_bytes"),
        (LINES[0], "no samples"),
        ("seconds,resident_bytes\n1,2\n", "no column node"),
        (CSV + "91,actor,lots\n", "line 182: 'lots' is not a number"),
        (CSV + "91,actor,-5\n", "line 182"),
        (CSV + "91,actor,1,234,567\n", "line 182 has 5 fields"),
        (CSV + '"1,234",actor,5\n', "thousands or decimals"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_trace_gets_one_line(tmp_path, text, words):
    (tmp_path / "trace").write_text(text)
    one_line_error(cli("report", tmp_path / "trace"), words)


def test_a_trace_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "trace", "wb") as file:
        file.truncate(traces.MAX_BYTES + 1)
    one_line_error(cli("report", tmp_path / "trace"), "256 MiB")


def test_the_json_report_has_the_public_keys_and_the_gate_its_statuses(tmp_path):
    (tmp_path / "long").write_text(CSV)
    (tmp_path / "short").write_text("".join(LINES[:20]))
    done = cli("report", tmp_path / "long", "--format", "json")
    report = json.loads(done.stdout)
    keys = "name pid host verdict bytes_per_second seconds_to_limit ceiling_bytes parameter_count event"
    keys += " bytes_per_event parameter_copies_per_event mechanism holder site"
    assert done.returncode == 0
    assert all(set(keys.split()) <= set(node) for node in report["nodes"])
    assert report["alarms"] == [{"node": "learner", "seconds": pytest.approx(25, abs=4)}]
    assert cli("report", tmp_path / "long", "--fail_on_leak").returncode == 3
    assert cli("report", tmp_path / "long", "--fail_on_leak", "--ignore", "learner").returncode == 0
    assert cli("report", tmp_path / "short", "--fail_on_leak").returncode == 4


def test_a_missing_value_skips_its_sample_and_the_peak_is_of_the_sum(tmp_path):
    rows = [f"{t},{node},{(100 + 50 * (t == 20)) * 2**20}" for t in range(60) for node in "ab"]
    rows[4:4] = [",a,5", "NaN,b,5", "3,a,n/a", "3,,5", "3,b,"]
    (tmp_path / "trace.csv").write_text("\n".join(["seconds,node,resident_bytes", *rows]))
    report = distmem.load(tmp_path / "trace.csv")
    assert "Skipped 5 samples with a missing value." in report.notes
    assert [(node.name, node.verdict) for node in report.nodes] == [
        ("a", "stable"),
        ("b", "stable"),
    ]
    assert (report.peak_bytes, report.peak_seconds, report.outcome) == (300 * 2**20, 20, "unknown")
