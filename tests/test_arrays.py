"""Each library's arrays, and malloc's blocks, as read from outside."""

import pytest

from distmem.reader.malloc.glibc import Glibc
from distmem.reader.malloc.pymalloc import Arenas
from tests.helpers import MIB, VERSIONS, environment, python_of
from tests.reading import job

MALLINFO = """
    import ctypes
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": [(n, ctypes.c_size_t) for n in "abcdefghij"]})
    def books():
        info = libc.mallinfo2()
        return info.h + info.e, info.i
"""


def described(paths, *names):
    return {name: (paths[name].kind, round(paths[name].bytes / MIB)) for name in names}


def live_bytes(read):
    return (
        Glibc(read.memory).used_and_kept(is_urgent=True)[0]
        + Arenas(read.interpreter).used_and_kept()[0]
    )


def test_numpy_views_count_their_base_once(tmp_path):
    source = """
        import numpy as np
        views = [np.ones(MIB, np.uint8)[:1] for _ in range(20)]
        rows = list(np.ones((5000, 4096), np.uint8))
        frozen, words = np.frombuffer(bytes(3 * MIB), "f4"), np.zeros(MIB, "U1")
    """
    with job(tmp_path, source) as read:
        assert described(read.paths(), "views[*]", "rows", "frozen", "words") == {
            "views[*]": ("ndarray uint8[1], a view of [1048576]", 20),
            "rows": ("list", 20),
            "frozen": ("ndarray float32[786432]", 3),
            "words": ("ndarray str[1048576]", 4),
        }


@pytest.mark.heavy
def test_torch_jax_arrow_and_numpy_2(tmp_path):
    source = """
        import jax, numpy as np, pyarrow as pa, torch
        weights, mean = torch.ones(512, 512, requires_grad=True), torch.zeros(())
        for _ in range(300):
            mean = mean + weights.sum()
        (weights * 2).sum().backward()
        rows = [torch.ones(1024, 512, dtype=torch.float64)[0] for _ in range(3)]
        arrays = [jax.numpy.ones((1024, 512), "bfloat16") for _ in range(6)]
        arrays[0].delete()
        table = pa.table({"a": pa.array(range(2**20)), "s": pa.array(["abcd"] * 2**20)})
        batch = pa.record_batch({"steps": pa.array([[1.0] * 128] * 4096)}).slice(0, 1)
        plain = np.ones((1024, 1024), "f4")
    """
    with job(tmp_path, source, environment("torch"), JAX_PLATFORMS="cpu") as read:
        paths = read.paths()
    assert described(paths, "weights", "rows[*]", "arrays[*]", "table", "batch", "plain") == {
        "weights": ("Tensor float32[512, 512] on cpu", 2),
        "rows[*]": ("Tensor float64[512] on cpu", 12),
        "arrays[*]": ("jax.Array bfloat16[1024, 512]", 5),
        "table": ("Arrow Table", 16),
        "batch": ("Arrow RecordBatch", 4),
        "plain": ("ndarray float32[1024, 1024]", 4),
    }
    assert paths["mean"].graph_nodes == pytest.approx(300, abs=2)


@pytest.mark.heavy
def test_tensorflow_and_acmes_jax(tmp_path):
    source = """
        import jax, tensorflow as tf
        tensors = [tf.ones((512, 512)) for _ in range(5)]
        arrays = [jax.numpy.ones((512, 512)) for _ in range(6)]
    """
    with job(tmp_path, source) as read:
        assert described(read.paths(), "tensors[*]", "arrays[*]") == {
            "tensors[*]": ("tf.Tensor float32[512, 512]", 5),
            "arrays[*]": ("jax.Array float32[512, 512]", 6),
        }
        assert not read.take(deep=True).ran_out


@pytest.mark.heavy
@pytest.mark.parametrize("make", ["torch.ones(4)", "jax.numpy.sin(x)", "numpy.ones(4)"])
def test_tiny_arrays_weigh_what_the_allocator_says(tmp_path, make):
    source = f"""
        import {make.partition(".")[0]}, numpy
        x = numpy.ones(4, "float32")
        {make}
        ready()
        kept = [{make} for _ in range(20_000)]
    """
    with job(tmp_path, source, environment("torch"), JAX_PLATFORMS="cpu") as read:
        before = live_bytes(read)
        read.go_on()
        assert read.paths()["kept"].bytes == pytest.approx(live_bytes(read) - before, rel=0.25)


def test_glibcs_books_agree_with_its_own_over_threads_and_long_free_lists(tmp_path):
    source = """
    def fragment():
        held = [ctypes.memset(libc.malloc(size), 1, size) for size in [600, 5000, 70_000, 600] * 3000 + [3 * MIB]]
        [libc.free(ctypes.c_void_p(block)) for block in held[1:-1:2]]
    fragment()
    thread = threading.Thread(target=fragment)
    thread.start(), thread.join()
    ready(*books())
    """
    with job(tmp_path, MALLINFO + source) as read:
        malloc, truth = Glibc(read.memory), pytest.approx(list(map(int, read.said)), abs=MIB / 2)
        assert [list(malloc.used_and_kept()) for _ in range(3)][-1] == truth
        native = read.take(deep=True).native
        assert native.used_bytes == pytest.approx(int(read.said[0]), abs=MIB)
        assert native.types["blocks of about 64.0 KiB"] == pytest.approx(6000 * 70_000, rel=0.01)
        assert native.types["blocks of about 3.00 MiB"] == pytest.approx(6 * MIB, rel=0.01)


@pytest.mark.heavy
def test_native_blocks_are_named_by_their_cpp_class(tmp_path):
    source = """
        import torch
        weights = total = torch.ones((), requires_grad=True)
        for _ in range(30_000):
            total = total * weights
        ready()
        os._exit(0)
    """
    with job(tmp_path, source, environment("torch")) as read:
        types = read.take(deep=True).native.types
    assert 300 < types["torch::autograd::generated::MulBackward0"] / 30_000 < 1000


@pytest.mark.parametrize("version", [version for version in VERSIONS if "t" not in version])
def test_pythons_arenas_follow_its_small_objects(tmp_path, version):
    source = """
        ready()
        kept = [os.urandom(256 - 33) for _ in range(400_000)]
        ready()
        del kept
    """
    with job(tmp_path, source, python_of(version)) as read:
        arenas, used = Arenas(read.interpreter), []
        for _ in range(3):
            used.append(arenas.used_and_kept()[0])
            read.go_on() if len(used) < 3 else None
    assert used[1] - used[0] == pytest.approx(400_000 * 256, rel=0.08)
    assert used[2] == pytest.approx(used[0], abs=MIB)
