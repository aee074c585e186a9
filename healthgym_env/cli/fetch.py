"""`healthgym fetch`"""

import argparse

from healthgym_env.official import URLS, fetch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=URLS)
    parser.add_argument("--out", metavar="DIR", help="the folder (default: $HEALTHGYM_CACHE, or your cache folder)")
    parser.add_argument("--url", help="download from this mirror instead")
    parser.add_argument("--refresh", action="store_true", help="download it again")


def run(args: argparse.Namespace) -> None:
    print(fetch(args.name, args.out, args.url, args.refresh))
