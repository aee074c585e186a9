import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys
import gymnasium as gym
import evaluation, healthgym_env

assert healthgym_env.__file__.startswith(sys.argv[1]) and evaluation.__file__.startswith(sys.argv[1])
for task in ("HIV", "Hypotension", "Sepsis"):
    env = gym.make(f"HealthGym-{task}-v0")
    env.reset(seed=0)
    env.step(0)
healthgym_env.load_dataset("hiv/expert-v0")
real, synthetic = (healthgym_env.load_cohort("hiv", 30, seed) for seed in (0, 1))
evaluation.evaluate(real, synthetic, agent=None, metrics=()).save("report")
"""


def test_the_wheel_is_small_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 15e6

    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel], check=True
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", PROGRAM, site], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "report" / "report.html").exists()
