import contextlib

import hypothesis
import pytest

from benchmarks.sizes.cgroup import limited

pytest.register_assert_rewrite("tests.helpers", "tests.reading")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def cgroup(request):
    """A real one of 400 MiB, below this process's own."""
    with contextlib.ExitStack() as stack:
        try:
            group = stack.enter_context(limited(f"test-{id(request)}", 400))
        except OSError:
            pytest.skip("needs a cgroup v1 memory controller to write to")
        yield group
