"""Fail unless a wheel holds exactly the package's tracked files, and works outside the checkout.

setuptools silently leaves out a kind of file that pyproject.toml does not list.
"""

import subprocess
import sys
import tempfile
import zipfile

MAPPED = ("fixtures", "inventory", "viewers")


def tracked_files() -> set[str]:
    listed = subprocess.check_output(["git", "ls-files", "promptkit", *MAPPED], text=True).splitlines()
    links = {f"promptkit/{folder}" for folder in MAPPED}
    return {path if path.startswith("promptkit/") else f"promptkit/{path}" for path in listed} - links


def main(path: str) -> None:
    with zipfile.ZipFile(path) as wheel, tempfile.TemporaryDirectory() as folder:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        if different := packed ^ tracked_files():
            sys.exit(f"in only one of the wheel and the tree: {sorted(different)}")
        wheel.extractall(folder)
        subprocess.run([sys.executable, "-m", "promptkit", "replay"], cwd=folder, check=True)


if __name__ == "__main__":
    main(sys.argv[1])
