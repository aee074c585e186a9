"""`healthgym extract`"""

import argparse

from healthgym_env.sources import COHORTS, SOURCES, extract


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", choices=COHORTS)
    parser.add_argument("folder", metavar="DIR", help="the source's tables, as .csv, .csv.gz or .parquet")
    parser.add_argument("--source", required=True, choices=SOURCES)
    parser.add_argument("--out", required=True, metavar="FILE", help="a .csv or .parquet file")
    parser.add_argument("--relaxed", action="store_true", help="loosen the rules that leave too few stays in the demos")


def run(args: argparse.Namespace) -> None:
    cohort, attrition = extract(args.task, args.source, args.folder, args.relaxed)
    cohort.save(args.out)
    print(attrition)
    print(f"Wrote {len(cohort.values):,} rows of real patient data to {args.out}")
