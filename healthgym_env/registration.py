"""The environment ids. Each is a single and a vector environment, with a default for `model=`."""

import gymnasium as gym

ENV_IDS = {"hiv": "HealthGym-HIV-v0", "hypotension": "HealthGym-Hypotension-v0", "sepsis": "HealthGym-Sepsis-v0"}
REFERENCE = "hiv-reference"  # the name by which `model=` asks for the HIV reference simulator
_MODELS = {"HIV": "hiv", "Hypotension": "hypotension", "Sepsis": "sepsis", "Custom": None}


def register_environments() -> None:
    for name, model in _MODELS.items():
        _register(name, "Simulated", model)
        _register(f"{name}-Replay", "Replay", model)
    _register("HIV-Reference", "Simulated", REFERENCE)


def _register(name: str, kind: str, model: str | None) -> None:
    # No max_episode_steps: time is observed, so the horizon terminates an episode instead of truncating it.
    gym.register(
        f"HealthGym-{name}-v0",
        entry_point=f"healthgym_env.envs.single:{kind}Env",
        vector_entry_point=f"healthgym_env.envs.vector:{kind}VectorEnv",
        kwargs={"model": model},
    )
