"""Patients who are moved, a step at a time, by a trained network."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from healthgym_env.models.network_noise import NetworkNoise
from healthgym_env.models.runtime import Graph
from healthgym_env.models.vocabulary import Vocabulary
from healthgym_env.simulation.order import Order
from healthgym_env.simulation.patients import Patients
from healthgym_env.simulation.recording import draw_actions
from healthgym_env.simulation.totals import Totals
from healthgym_env.tasks import Task

FORBIDDEN = -1e3  # added to the log-odds of an option that must not be drawn

Runnable = Callable[..., list[np.ndarray]]  # an ONNX graph, or during training the network itself


@dataclass(frozen=True, eq=False)
class StepwiseSimulator:
    """The graphs "static", "first", "step", "dose" and "outcome" draw tokens; "read" takes a row into the memory."""

    task: Task
    vocabulary: Vocabulary
    graphs: Mapping[str, Runnable]
    noises: dict[str, NetworkNoise]
    blank_memory: np.ndarray  # (memory,)
    end_log_odds: np.ndarray  # (longest stay,) of ending on each row, before the network's own term
    outcome_options: np.ndarray  # (binary outcomes, 2) each one's column, and the option for its second level
    dose_options: np.ndarray  # (numeric actions,) the option for each one's first bin
    raw_doses: bool = False  # draw a dose within the action's bin, as in the source, instead of the named one

    def start(self, keys: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        count, vocabulary = len(keys), self.vocabulary
        statics = vocabulary.spans["static"]
        before = np.full(count, -1)
        tokens = vocabulary.initial[None, vocabulary.history].repeat(count, axis=0)
        admission = vocabulary.blank_chart[None].repeat(count, axis=0)
        if charts is not None:
            tokens[:, statics] = vocabulary.encode(charts)[:, statics]
            admission[:, vocabulary.places[statics]] = charts[:, vocabulary.places[statics]]
        elif "static" in self.graphs:
            (tokens[:, statics],) = self.graphs["static"](noise=self.noises["static"](keys, before))
            admission[:, vocabulary.places[statics]] = vocabulary.values[tokens[:, statics]]
        never = np.full((count, 1), FORBIDDEN, dtype=np.float32)
        memory = self.blank_memory[None].repeat(count, axis=0)
        memory, context, last, probs = self.graphs["read"](tokens=tokens, previous=tokens, memory=memory, noise=never)
        hidden = {"tokens": tokens, "memory": memory, "context": context}
        if len(self.outcome_options):
            hidden["log_odds"] = np.zeros(admission.shape, dtype=np.float32)
        started = self._next(Patients(keys, before, admission, last, probs, hidden), None, charts)
        if charts is None:
            started.charts[:, self._placeholders] = self.task.initial_chart[self._placeholders]
        return started

    def advance(self, patients: Patients, actions: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        if len(self._placeholders) and charts is None:
            patients = replace(patients, charts=patients.charts.copy())
            first_cells = np.ix_(patients.steps == 0, self._placeholders)
            patients.charts[first_cells] = self.vocabulary.blank_chart[self._placeholders]
        following = self._next(patients, self.vocabulary.action_tokens.take(actions, axis=0), charts)
        if charts is None:
            if self.raw_doses and "dose" in self.graphs:
                self._draw_doses(patients, following)
            self._totals.carry(patients.charts, following.charts)
        return following

    def to_horizon(self) -> StepwiseSimulator:
        """For episodes, which end at the horizon even where logged stays outlast it."""
        return replace(self, end_log_odds=self.end_log_odds[: self.task.horizon])

    def without_early_ends(self) -> StepwiseSimulator:
        return replace(self, end_log_odds=np.full_like(self.end_log_odds, FORBIDDEN))

    def with_raw_doses(self) -> StepwiseSimulator:
        return replace(self, raw_doses=True)

    def _next(self, patients: Patients, actions: np.ndarray | None, given: np.ndarray | None) -> Patients:
        """`actions` are tokens. None leads from the admission to the first row."""
        before, steps = patients.hidden, patients.steps + 1
        previous, memory, context = before["tokens"], before["memory"], before["context"]
        noise = self.noises["first" if actions is None else "step"].stepping(patients.keys, steps)
        end = noise[:, -1:] + self._end_log_odds.take(steps, axis=0, mode="clip")
        if given is None and len(steps) == 1 and actions is not None and self._step_and_read:
            tokens, memory, context, last, probs = self._step_and_read(
                previous=previous, context=context, actions=actions, noise=noise, memory=memory, end=end
            )
        else:
            tokens = self._draw(before, actions, noise) if given is None else self._tokens_of(given, patients)
            memory, context, last, probs = self.graphs["read"](
                tokens=tokens, previous=previous, memory=memory, noise=end
            )

        charts = self._charts_of(tokens, patients) if given is None else given.copy()
        hidden = {"tokens": tokens, "memory": memory, "context": context}
        if "log_odds" in before:
            hidden["log_odds"] = before["log_odds"].copy()
        following = Patients(patients.keys.copy(), steps, charts, last, probs, hidden)
        if given is None and "outcome" in self.graphs and last.any():
            self.draw_outcomes(following, np.flatnonzero(last))
        return following

    def _draw(self, before: dict[str, np.ndarray], actions: np.ndarray | None, noise: np.ndarray) -> np.ndarray:
        previous = before["tokens"]
        inputs = {"previous": previous, "context": before["context"], "memory": before["memory"], "noise": noise}
        if actions is None:
            return self.graphs["first"](actions=previous[:, self._actions], **inputs)[0]
        (tokens,) = self.graphs["step"](actions=actions, **inputs)
        for action, flag, recorded, default in self._action_flags:
            unrecorded = previous[:, action] if default is None else default
            tokens[tokens[:, action] != unrecorded, flag] = recorded
        return tokens

    def _charts_of(self, tokens: np.ndarray, before: Patients) -> np.ndarray:
        """Only what changed is decoded, so that a given value that no token has is still carried exactly."""
        changed = tokens != before.hidden["tokens"]
        if "dose" in self.graphs:
            changed[:, self._actions] = True
        rows, columns = changed.nonzero()
        charts = before.charts.copy()
        charts[rows, self._history_places[columns]] = self.vocabulary.values[tokens[changed]]
        self._order.sort(charts)
        return charts

    def _tokens_of(self, charts: np.ndarray, before: Patients) -> np.ndarray:
        """The nearest tokens of given charts. Only the cells that changed are looked up, and all in one search."""
        values, tokens = charts.take(self._history_places, axis=1), before.hidden["tokens"].copy()
        changed = (values != before.charts.take(self._history_places, axis=1)).nonzero()
        edges, order = self._edges
        tokens[changed] = order[edges.searchsorted(changed[1] + 1j * values[changed]) - 1]
        return tokens

    def draw_outcomes(self, patients: Patients, ending: np.ndarray) -> None:
        # One draw a patient, whatever the length of the stay, so that two policies meet the same luck.
        noise = self.noises["outcome"](patients.keys[ending], np.zeros_like(ending))
        for place, option in self.outcome_options:
            noise[:, option] += patients.hidden["log_odds"][ending, place]
        previous, context = patients.hidden["tokens"][ending], patients.hidden["context"][ending]
        is_flat = len(self.end_log_odds) == 1 and len(self.task.lagged)
        treated = self._foresee_treatments(patients.take(ending)) if is_flat else previous
        (tokens,) = self.graphs["outcome"](context=context, previous=previous, tokens=treated, noise=noise)
        places = self.vocabulary.places[self.vocabulary.spans["outcome"]]
        patients.charts[np.ix_(ending, places)] = self.vocabulary.values[tokens]

    def _foresee_treatments(self, patients: Patients) -> np.ndarray:
        """The next chart's tokens under the clinician. The noise is `record`'s, so that writes these treatments."""
        actions = draw_actions(patients, patients.clinician_probs)
        noise = self.noises["step"](patients.keys, patients.steps + 1)
        return self._draw(patients.hidden, self.vocabulary.action_tokens.take(actions, axis=0), noise)

    def _draw_doses(self, patients: Patients, following: Patients) -> None:
        vocabulary, span = self.vocabulary, self.vocabulary.spans["dose"]
        noise = self.noises["dose"](patients.keys, patients.steps)
        previous = np.empty((len(patients), len(self.dose_options)), dtype=np.int64)
        for index, (place, first) in enumerate(zip(vocabulary.places[span], self.dose_options, strict=True)):
            variable = self.task.columns[place]
            previous[:, index] = vocabulary.encode_column(span.start + index, patients.charts[:, place])
            # A dose's options are its bins, then "same", which lies in the previous dose's bin.
            bins = np.tile(np.arange(len(variable.levels) + 1), (len(patients), 1))
            bins[:, -1] = variable.level_of(patients.charts[:, place])
            chosen = variable.level_of(following.charts[:, place])
            noise[:, first : first + bins.shape[1]] += FORBIDDEN * (bins != chosen[:, None])
        (tokens,) = self.graphs["dose"](
            doses=previous,
            context=patients.hidden["context"],
            previous=patients.hidden["tokens"],
            tokens=following.hidden["tokens"],
            noise=noise,
        )
        following.charts[:, vocabulary.places[span]] = vocabulary.values[tokens]

    @cached_property
    def _step_and_read(self) -> Graph | None:
        """Both in one call, for a lone patient, where nothing has to be done between them."""
        step, read = self.graphs["step"], self.graphs["read"]
        if isinstance(step, Graph) and isinstance(read, Graph) and not self._action_flags:
            return step.then(read, noise="end")
        return None

    @cached_property
    def _placeholders(self) -> np.ndarray:
        """Treatments that the source fills with another value than the default, which is what a first chart shows."""
        differs = self.vocabulary.blank_chart != self.task.initial_chart
        return np.intersect1d(self._history_places, self.task.lagged[differs[self.task.lagged]])

    @cached_property
    def _end_log_odds(self) -> np.ndarray:
        """(longest stay, 1), with the last row certain."""
        return np.append(self.end_log_odds[:-1], np.float32(-FORBIDDEN))[:, None]

    @cached_property
    def _actions(self) -> slice:
        return self.vocabulary.spans["action"]

    @cached_property
    def _history_places(self) -> np.ndarray:
        return self.vocabulary.places[self.vocabulary.history]

    @cached_property
    def _action_flags(self) -> list[tuple[int, int, int, int | None]]:
        """An action that a blank could not stand for was recorded: (action, flag, flag's token, default's token)."""
        vocabulary, places, rules = self.vocabulary, self._history_places.tolist(), []
        for action, variable in enumerate(self.task.actions, start=self._actions.start):
            place = self.task.index[self.task.flag_of[variable.name]]
            if place in places:
                flag = places.index(place)
                recorded = int(vocabulary.encode_column(flag, np.ones(1))[0])
                rules.append((action, flag, recorded, None if variable.carries else int(vocabulary.initial[action])))
        return rules

    @cached_property
    def _order(self) -> Order:
        return Order(self.task)

    @cached_property
    def _totals(self) -> Totals:
        return Totals(self.task)

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each token's lower edge as column + 1j * value, since NumPy sorts these by column first; and the tokens."""
        vocabulary, edges, tokens = self.vocabulary, [], []
        for column, place in enumerate(self._history_places):
            variable, own = self.task.columns[place], np.arange(*vocabulary.firsts[column : column + 2])
            if vocabulary.has_levels(column) and variable.is_numeric:
                lower = np.nextafter(variable.thresholds, -np.inf)
            else:
                own = own[vocabulary.values[own].argsort(kind="stable")]
                lower = (vocabulary.values[own[1:]] + vocabulary.values[own[:-1]]) / 2
            edges.append(column + 1j * np.append(np.finfo(float).min, lower))
            tokens.append(own)
        return np.concatenate(edges), np.concatenate(tokens)
