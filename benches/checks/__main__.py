"""Check specmdl's statistics, accuracy and safety, and print Markdown tables."""

import argparse
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from .. import command
from ..report import conditions, heading, line


def main() -> None:
    modules = {
        found.name.replace("_", "-"): found.name for found in iter_modules([str(Path(__file__).parent)])
    }
    del modules["--main--"]
    args = command.start(
        argparse.ArgumentParser(prog="python -m benches.checks", description=__doc__), modules
    )
    print(conditions(args.seed))
    for name in args.names:
        check = import_module(f"benches.checks.{modules[name]}")
        for index, row in enumerate(check.rows(args.seed)):
            if index == 0:
                print(f"\n## {check.TITLE}\n\n{heading(row)}")
            print(line(row.values()), flush=True)


if __name__ == "__main__":
    main()
