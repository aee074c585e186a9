"""How do the default generator's time for an update, and its memory, grow with the number of columns?"""

import resource
import time

import numpy as np
import pandas as pd
from generator_tables import drafted

import diffusion
from diffusion.stepwise.training.optimizer import Optimizer

STAYS, ROWS, UPDATES = 100, 6, 18


def simulated(columns: int) -> pd.DataFrame:
    """Numbers that share a few factors, of which a third are blank."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(STAYS * ROWS, 5)) @ rng.normal(size=(5, columns)) + 3 * rng.normal(
        size=(STAYS * ROWS, columns)
    )
    table = pd.DataFrame(np.where(rng.random(values.shape) < 1 / 3, np.nan, values.round(1))).add_prefix("x")
    return table.assign(id=np.arange(STAYS).repeat(ROWS), t=np.tile(np.arange(ROWS), STAYS))


if __name__ == "__main__":
    step, times = Optimizer.step, []
    Optimizer.step = lambda *arguments: (step(*arguments), times.append(time.process_time()))
    for columns in (50, 498):
        cohort, began = drafted(simulated(columns), "id", "t"), time.process_time()
        times.clear()
        diffusion.fit(cohort, updates=UPDATES, progress=False, calibration_rounds=0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        whole = time.process_time() - began
        print(f"{columns} columns: {np.median(np.diff(times)):.3f} CPU s an update, {whole:.0f} in all, {peak:.1f} GB")
