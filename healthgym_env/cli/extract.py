"""`healthgym extract`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from healthgym_env.cohort import Cohort
from healthgym_env.files import check_writable
from healthgym_env.sources import COHORTS, SOURCES, extract
from healthgym_env.tables.writing import write_cohorts


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", choices=COHORTS)
    parser.add_argument("folder", metavar="DIR", help="the source's tables, as .csv, .csv.gz or .parquet")
    parser.add_argument("--source", required=True, choices=SOURCES)
    parser.add_argument("--out", required=True, metavar="FILE", help="a .csv or .parquet file")
    parser.add_argument("--relaxed", action="store_true", help="loosen the rules that leave too few stays in the demos")


def run(args: Namespace) -> None:
    def extracted() -> Iterator[Cohort]:
        """Lazily, so that a faulty --out is refused before the long part."""
        extraction = extract(args.task, args.source, args.folder, args.relaxed)
        check_writable(args.out, inputs=extraction.files)
        print(extraction.attrition)
        yield extraction.cohort

    check_writable(args.out)
    write_cohorts(extracted(), args.out)
    print(f"Wrote {args.out}, which holds real patient data.")
