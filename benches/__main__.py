"""Time specmdl beside its peers, and print one Markdown table."""

import argparse
from importlib import import_module

from . import command, page
from .record import HEADING
from .report import conditions
from .speed import JOBS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace these jobs' rows in docs/benchmarks.md")
    args = command.start(parser, JOBS)
    setting = conditions(args.seed)
    recorded, table = page.read()
    if args.write and recorded != setting:
        if table.keys() - args.names:
            parser.error(f"the page's rows are from '{recorded}', and this is '{setting}': rerun every job")
        table = {}

    print(setting, "", HEADING, sep="\n")
    for job in args.names:
        table[job] = []
        for record in import_module(f"benches.speed.{job.replace('-', '_')}").records(args.seed):
            table[job].append(record.line(job))
            print(table[job][-1], flush=True)
        if args.write:
            page.write(setting, {name: table[name] for name in JOBS if name in table})


if __name__ == "__main__":
    main()
