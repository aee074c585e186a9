"""A cohort's columns as tokens, with all that a network is built from. Several networks can share one schema."""

import numpy as np

from diffusion.schema.columns import TokenColumn, token_columns
from diffusion.schema.dependence import find_followers, find_lags, find_pairs
from diffusion.schema.flags import find_placeholder, previous_rows
from diffusion.schema.lengths import end_log_odds, length_shares
from healthgym_env.cohort import Cohort
from healthgym_env.models.vocabulary import GROUPS, PER_STAY, Vocabulary

_MOST_ROWS = 100_000  # that dependence between columns is judged from


class Schema:
    def __init__(self, cohort: Cohort, follows: float, lags: int, pairs: float) -> None:
        self.task = task = cohort.task
        self.end_log_odds = end_log_odds(length_shares(cohort))
        blank_chart = np.array([find_placeholder(cohort, variable) for variable in task.columns])
        columns: list[TokenColumn] = []
        for place, variable in enumerate(task.columns):
            if variable in task.derived_flags.values() and cohort.values[:, place].all():
                blank_chart[place] = 1
            elif variable.total_of is None:
                columns += token_columns(cohort, variable, blank_chart[place])
        self.columns = columns = sorted(columns, key=lambda column: (GROUPS.index(column.group), not column.is_flag))
        self.vocabulary = Vocabulary(
            task,
            blank_chart,
            sizes=np.array([len(self.places(group)) for group in GROUPS]),
            places=np.array([task.index[column.variable.name] for column in columns]),
            firsts=np.cumsum([0, *(len(column.values) for column in columns)]),
            values=np.concatenate([column.values for column in columns]),
        )
        # For each token: its class, its score, and whether it is a flag's "recorded".
        self.classes = np.concatenate([column.classes for column in columns])
        self.scores = np.concatenate([column.scores for column in columns])
        self.is_on = np.concatenate([column.is_flag & (column.values == column.values.max()) for column in columns])

        self.place_of = {column.variable.name: place for place, column in enumerate(columns)}
        self.gates = np.array([self.place_of.get(column.gate or "", place) for place, column in enumerate(columns)])
        self.moving = self.places("action", "treatment", "observed")
        self.ordered = [place for place in self.moving if columns[place].scores.any()]
        # These have events: a flag's 1, or any change of a column that has no flag.
        self.timed = [place for place in self.moving if columns[place].gate is None]
        some = cohort.take(np.arange(0, len(cohort), 1 + len(cohort.values) // _MOST_ROWS))
        self._find_dependence(some, follows, lags, pairs)

    def places(self, *groups: str) -> list[int]:
        return [place for place, column in enumerate(self.columns) if column.group in groups]

    def numbers(self, group: str) -> list[int]:
        return [place for place in self.places(group) if self.columns[place].is_number]

    def encode(self, cohort: Cohort) -> np.ndarray:
        """Real rows' tokens, with rare values blurred as they were for the quantiles. (rows, columns) int32"""
        tokens = np.empty((len(cohort.values), len(self.columns)), dtype=np.int32)
        for place, column in enumerate(self.columns):
            tokens[:, place] = self.vocabulary.encode_column(place, column.blurred(cohort.column(column.variable.name)))
        return tokens

    def _find_dependence(self, cohort: Cohort, follows: float, lags: int, pairs: float) -> None:
        tokens, later = self.encode(cohort), cohort.steps > 0
        previous = previous_rows(tokens, cohort.starts, self.vocabulary.initial)
        moves = self.scores[tokens] - self.scores[previous]
        self.is_follower = np.zeros(len(self.columns), dtype=bool)
        for group in GROUPS:
            own = moves[cohort.starts] if group in PER_STAY else moves
            self.is_follower[self.numbers(group)] = find_followers(own[:, self.numbers(group)], follows)

        is_flag, count = [column.is_flag for column in self.columns], len(self.timed)
        events = np.where(is_flag, self.is_on[tokens], tokens != previous)[:, self.timed]
        self.lags = find_lags(events, cohort.steps, lags)
        moves = moves[later][:, self.ordered]
        self.move_pairs = find_pairs(moves, moves, np.tri(len(self.ordered), k=-1).T, int(pairs * len(self.ordered)))
        # An event goes with another of its row, or with a flag of the row before.
        causes = np.column_stack([events, self.is_on[previous[:, self.timed]]])[later]
        allowed = np.vstack([np.tri(count, k=-1).T, np.ones((count, count))])
        self.event_pairs = find_pairs(causes, events[later], allowed, int(2 * pairs * count))
