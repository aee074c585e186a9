"""`healthgym split`"""

import argparse

from healthgym_env.tables.writing.splitting import split_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="a table, or a folder of the task's tables")
    parser.add_argument("--task", required=True, help="a task file, or hiv, hypotension or sepsis")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the two files, train and holdout")
    parser.add_argument("--holdout", type=float, default=0.2, metavar="SHARE", help="of the people (default: 0.2)")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    for path, side in split_table(args.data, args.task, args.out, args.holdout, args.seed).items():
        print(f"Wrote {path}: {side.people.max() + 1:,} people, {len(side):,} stays.")
    print("Both hold real rows, with every column: keep them where you keep the original.")
