"""Run benchmark suites, and print their tables."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

HERE = Path(__file__).parent
SUITES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


def run(suite, save):
    module = import_module(f"benchmarks.bench_{suite}")
    pages = []
    with threadpool_limits(1):  # Suites that want more threads ask for them.
        for table in module.run():
            rows = table.rows.to_markdown(index=False, floatfmt=".4g", missingval="")
            pages.append(f"**{table.title}.** {table.method}\n\n{rows}\n")
            print(pages[-1], flush=True)
    if save:
        (HERE.parent / "docs" / "results" / f"{suite}.md").write_text("\n".join(pages))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--save", action="store_true", help="also write docs/results/SUITE.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    if len(arguments.suites) == 1:
        run(arguments.suites[0], arguments.save)
        return
    for suite in arguments.suites or SUITES:  # A process each, so that none inherits memory.
        options = ["--save"] if arguments.save else []
        subprocess.run([sys.executable, "-m", "benchmarks", suite, *options], check=True)


if __name__ == "__main__":
    main()
