"""Measures clined at scale, and prints a Markdown table of ratios to the same thing when small.

Run it as `python -m benchmarks.scale [MEASURE...]`. Stores are made once, and kept in --folder.
"""

import argparse
from pathlib import Path

from . import files, history, interfaces, load

MEASURES = {
    measure.__name__: measure
    for measure in (
        history.commands,
        history.maintenance,
        history.stream,
        load.crowd,
        load.turns,
        load.schedules,
        files.file,
        files.repository,
        interfaces.clients,
        interfaces.team,
    )
}


def _options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:12} {measure.__doc__}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks.scale",
        description=__doc__,
        epilog=f"measures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help="default: all")
    parser.add_argument("--folder", type=Path, default=Path("/var/tmp/clined-scale"))
    parser.add_argument("--repository", type=Path, help="to clone; default: the installed packages")
    for name, default, meaning in (
        ("sessions", 100_000, "in the large store"),
        ("events", 50, "in each session"),
        ("rounds", 5, "of the commands, of which the median counts"),
        ("maintenance", [500, 2500], "sessions in its two stores"),
        ("crowd", 500, "sessions at once"),
        ("turns", 2000, "in the long session"),
        ("schedules", 1000, "that are idle"),
        ("megabytes", 50, "in the large file"),
    ):
        count = len(default) if isinstance(default, list) else None
        text = f"{meaning}; default: {default}"
        parser.add_argument(
            f"--{name}", type=int, default=default, nargs=count, metavar="N", help=text
        )
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"there is no measure {min(unknown)!r}: choose from {', '.join(MEASURES)}")
    if options.turns < 200:
        parser.error("--turns must be 200 or more")
    return options


def main() -> None:
    options = _options()
    options.folder.mkdir(parents=True, exist_ok=True)
    options.folder = options.folder.resolve()
    print("| Measure | Figure | Small | Large | Ratio |\n|---|---|--:|--:|--:|")
    for name in options.measures or MEASURES:
        for row in MEASURES[name](options):
            small, large = (f"{value:,.1f} {row.unit}" for value in (row.small, row.large))
            ratio = row.large / row.small
            print(f"| {name} | {row.name} | {small} | {large} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
