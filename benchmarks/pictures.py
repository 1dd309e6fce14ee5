"""Redraw docs/pictures/PAGE.png, which is the last figure that the page's own code draws."""

import argparse
import sys
from io import BytesIO

import matplotlib
from PIL import Image

from benchmarks.guides import PAGES, picture_of, run_page
from benchmarks.harness import DATA


def save(figure, path):
    """Write a PNG with a palette, which is a third of the size."""
    drawn = BytesIO()
    figure.savefig(drawn, format="png", dpi=80, bbox_inches="tight")
    path.parent.mkdir(exist_ok=True)
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def main():
    matplotlib.use("Agg")
    pictured = [name for name, page in PAGES.items() if picture_of(page)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pictures", description=__doc__)
    parser.add_argument("pages", nargs="*", help=f"default: all of {', '.join(pictured)}")
    names = parser.parse_args().pages or pictured
    if unknown := set(names) - set(pictured):
        parser.error(f"no picture in {', '.join(unknown)}; choose from {', '.join(pictured)}")
    failed = []
    for name in names:
        outcome = run_page(PAGES[name], DATA)
        print(outcome.report, end="")
        if outcome.report or outcome.figure is None:
            failed.append(name)
        else:
            save(outcome.figure, picture_of(PAGES[name]))
    if failed:
        sys.exit(f"Not redrawn, as the code failed or drew nothing: {', '.join(failed)}")


if __name__ == "__main__":
    main()
