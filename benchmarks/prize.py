"""Trains the default generator on the MOSTLY AI Prize's sequential table, and writes a sample for its scorer.

python benchmarks/prize.py OPEN_DATA --out FILE.csv --minutes 10
"""

import argparse
import time
from pathlib import Path

from generator_tables import prize

import diffusion

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open_data", type=Path, metavar="OPEN_DATA")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--minutes", type=float)
    args = parser.parse_args()
    cohort, began = prize(args.open_data), time.process_time()
    model = diffusion.fit(cohort, minutes=args.minutes)
    print(f"{model.card['updates']:,} updates in {time.process_time() - began:.0f} CPU seconds")
    model.sample(len(cohort)).save(args.out)
