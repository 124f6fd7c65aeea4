from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

# dm-launchpad has no wheel after Python 3.10, and dm-acme 0.4.0 pins these versions of it.
ACME = """
    dm-acme==0.4.0 dm-launchpad==0.5.0 dm-reverb==0.7.0 tensorflow-cpu==2.8.0
    tensorflow-probability==0.15.0 protobuf==3.20.3 jax==0.4.13 jaxlib==0.4.13 dm-haiku==0.0.10
    optax==0.1.7 chex==0.1.7 rlax==0.1.6 dm-sonnet==2.0.2 gym==0.25.2 numpy==1.23.5 scipy==1.11.4
    setuptools<70 bsuite
""".split()

# Brings the probe into a watched Python whose PYTHONPATH the job has replaced. In any other
# process it is one look at the environment.
PTH = (
    "import os, sys; 'DISTMEM_SOCKET_DIR' in os.environ and "
    "sys.path.insert(0, os.path.join(sitedir, 'distmem', 'probe', 'boot'))\n"
)


class BuildWithPth(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            Path(self.build_lib, "distmem.pth").write_text(PTH)


setup(
    cmdclass={"build_py": BuildWithPth},
    name="distmem",
    version="0.1.0",
    description="The memory monitor for distributed training",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["distmem", "distmem.*"]),
    package_data={
        "distmem": ["py.typed", "probe/boot/*.py", "reader/cpython/*.json", "report/templates/*"]
    },
    python_requires=">=3.9",
    install_requires=[
        "absl-py>=1.0",
        "jinja2>=3.0",
        "msgspec>=0.18",
        "numpy>=1.21",
        "nvidia-ml-py>=11.450",
        "plotly>=5.0",
        "psutil>=5.8",
        "rich>=12.0",
    ],
    extras_require={"acme": ACME, "memray": ["memray>=1.13"], "ray": ["ray>=2.30"]},
    entry_points={"console_scripts": ["distmem = distmem.commands.main:main"]},
    classifiers=["Operating System :: POSIX :: Linux", "Programming Language :: Python :: 3"],
)
