"""Install each wheel, sdist or URL into a clean environment outside the checkout, and run the demo there."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path


def try_install(source: str) -> None:
    source = str(Path(source).absolute()) if Path(source).exists() else source
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        scripts = Path(folder, "Scripts" if os.name == "nt" else "bin")
        for command in (
            [scripts / "python", "-m", "pip", "install", "-q", source],
            [scripts / "specmdl", "demo"],
        ):
            subprocess.run(command, cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f"usage: {sys.argv[0]} SOURCE...\n{__doc__}")
    for source in sys.argv[1:]:
        try_install(source)
