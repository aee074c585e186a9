"""Rules like those at the bedside. Their settings make the guideline-like policies and, once tuned, the experts."""

from dataclasses import dataclass

import numpy as np

from healthgym_env.policies.policy import Policy, View


@dataclass(frozen=True)
class Switching(Policy):
    """HIV: keep a regimen until a viral load test shows that it has failed, then take the next, round and round."""

    regimens: tuple[int, ...]  # action ids
    failure: float = 200  # copies/mL
    patience: int = 6  # months that a regimen gets before it can fail

    def act(self, view: View, memory: tuple[np.ndarray, np.ndarray] | None) -> tuple[np.ndarray, object]:
        failures, months = memory or (np.zeros(len(view), dtype=int),) * 2
        failed = (view["VL (M)"] == 1) & (view["VL"] > self.failure) & (months >= self.patience)
        failures = failures + failed
        return np.take(self.regimens, failures, mode="wrap"), (failures, np.where(failed, 1, months + 1))


@dataclass(frozen=True)
class Titration(Policy):
    """Intensive care: move the vasopressor by the mean pressure (mmHg), and add fluid while that is low.

    For tasks whose two actions are fluid and vasopressor, in that order. Doses are levels, and 0 is none.
    """

    pressure: str
    raise_below: float = 65
    raise_twice_below: float = 0
    lower_above: float = 80
    usual_fluid: int = 0
    extra_fluid: int = 2
    extra_fluid_below: float = 60
    repeat_fluid: bool = False  # whether extra fluid may follow extra fluid
    resuscitation_steps: int = 0  # in these first steps, a pressure that raises the vasopressor also gets most fluid

    def act(self, view: View, memory: None) -> tuple[np.ndarray, None]:
        pressure, shape = view[self.pressure], view.task.action_shape
        previous_fluid, vasopressor = np.unravel_index(view.previous_actions, shape)
        low = pressure < self.raise_below
        vasopressor = vasopressor + low + (pressure < self.raise_twice_below) - (~low & (pressure > self.lower_above))
        extra = (pressure < self.extra_fluid_below) & (self.repeat_fluid | (previous_fluid <= self.usual_fluid))
        fluid = np.where(extra, self.extra_fluid, self.usual_fluid)
        fluid = np.where(low & (view.steps < self.resuscitation_steps), shape[0] - 1, fluid)
        return np.ravel_multi_index((fluid, vasopressor), shape, mode="clip"), None


GUIDELINES: dict[str, Switching | Titration] = {
    # FTC + TAF without an NNRTI, which mostly brings an integrase inhibitor; DRV + FTC + TDF; 3TC + ABC with EFV.
    "hiv": Switching((11, 15, 5)),
    "hypotension": Titration("MAP"),
    "sepsis": Titration(
        "MeanBP", usual_fluid=2, extra_fluid=3, extra_fluid_below=70, repeat_fluid=True, resuscitation_steps=3
    ),
}
