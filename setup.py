from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "icp_registration"
manifest = ElementTree.parse("package.xml")


def shared(folder):
    return f"share/{NAME}/{folder}", sorted(str(path) for path in Path(folder).glob("*.*"))


setup(
    name=NAME,
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        shared("config"),
        shared("launch"),
    ],
    python_requires=">=3.10",
    install_requires=[
        "laspy[lazrs]>=2.5",
        "llvmlite>=0.43",
        "lz4>=4",
        "matplotlib>=3.6",
        "mcap>=1.6",
        "numba>=0.60",
        "numpy>=1.24",
        "pillow>=9",
        "python-neo-lzf>=0.3.5",
        "pyyaml>=5",
        "rosbags>=0.11",
        "ruamel.yaml>=0.17",
        "scipy>=1.11",
        "tqdm>=4.60",
        "zstandard>=0.18",
    ],
    # colcon looks here for pytest. With tests_require it would run no test, and pass.
    extras_require={"test": ["hypothesis", "pypcd4", "pytest", "small_gicp", "trimesh"]},
    entry_points={
        "console_scripts": [
            f"icp = {NAME}.cli.main:main",
            f"icp_node = {NAME}.ros.main:main",
        ],
    },
    zip_safe=False,
)
