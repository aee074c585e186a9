from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from tqdm import tqdm

from healthgym_env.cohort import Cohort
from healthgym_env.files import check_writable
from healthgym_env.models import load_model
from healthgym_env.tables.writing import write_cohorts


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a model file, or hiv, hypotension or sepsis")
    parser.add_argument("--patients", required=True, type=int)
    parser.add_argument("--out", required=True, help="the CSV or Parquet file to write")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--labels", action="store_true", help="write levels by name instead of by code")


def run(args: Namespace) -> None:
    check_writable(args.out, inputs=[args.model])
    model = load_model(args.model)
    batches = model.batches(args.patients, args.seed)
    with tqdm(total=args.patients, unit=" patients", unit_scale=True, delay=1, mininterval=1) as bar:

        def counted() -> Iterator[Cohort]:
            for batch in batches:
                yield batch
                bar.update(len(batch))

        write_cohorts(counted(), args.out, labels=args.labels)
    print(f"Wrote {args.out}: {args.patients:,} patients, {model.source}.")
