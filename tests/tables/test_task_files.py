import copy
import tomllib
from contextlib import suppress

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from healthgym_env import HealthGymError, Task, load_task
from healthgym_env.limits import MAX_TASK_BYTES
from healthgym_env.observations import Observer
from healthgym_env.tasks import BUILT_IN, Variable, format_task, parse_task

TEXTS = [format_task(load_task(name)) for name in BUILT_IN]
FIELDS = [tomllib.loads(text) for text in TEXTS]
LEVELS = 'name = "x", type = "categorical", '
DOSE = 'name = "x", role = "action", '


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_task_survives_its_own_format(name):
    assert parse_task(format_task(load_task(name)), "test") == load_task(name)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('name = "x", type = "Numeric"', "Invalid enum value 'Numeric'"),
        ('name = "x", rnage = [0, 1]', "unknown field `rnage`"),
        ('name = "x", range = [2, 1]', "low, high"),
        ('name = "x", range = [0, inf]', "finite"),
        ('name = "x", default = nan', "finite"),
        ('name = "x", labels = ["a"]', "categorical"),
        ('name = "x", edges = [1], doses = [0, 1]', "numeric action"),
        ('name = "x", flag = "absent"', "its flag 'absent'"),
        ('name = "x", total_of = "x"', "total_of"),
        ('name = "x", type = "binary", codes = [0, 1, 2]', "two levels"),
        (LEVELS + 'codes = [1], labels = ["a", "b"]', "as many"),
        (LEVELS + "codes = [1, 1]", "listed twice"),
        (LEVELS + 'codes = [0, 1], labels = ["1", "2"]', "another level's code"),
        (LEVELS + 'labels = ["a"], other = "b"', "'b' is not one of"),
        (LEVELS + "codes = [1], default = 2", "among its codes"),
        (LEVELS + 'codes = [1], aggregate = "mean"', "no mean"),
        (LEVELS + f"codes = {list(range(1001))}", "1,000 levels"),
        (DOSE + "edges = [1], doses = [0]", "one dose for each bin"),
        (DOSE + "edges = [2, 1], doses = [0, 1, 2]", "must rise"),
        (DOSE + "edges = [1], doses = [0, 0.5]", "its own bin"),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_variable_is_named(make_task, fields, message):
    with pytest.raises(HealthGymError, match=f"^test: variable 'x': .*{message}"):
        make_task('name = "fine"', fields)


@pytest.mark.parametrize(
    ("head", "variable", "message"),
    [
        ("", 'name = "x"', "'x' is listed twice"),
        ("", 'name = "t"', "'t' has two jobs"),
        ("", 'name = "x (measured)"', "gives to something else"),
        ("", 'name = "step"', "gives to something else"),
        ("", 'name = "y", type = "binary", role = "static", flag = "y"', "its flag 'y'"),
        ('step = "visit"', 'name = "t gap"', "gives to something else"),
        ('actions = ["x"]', 'name = "previous x"', "gives to something else"),
        ('actions = ["z"]', 'name = "y"', "`actions` names 'z'"),
        ('step = "hourly"', 'name = "y"', "not 'hourly'"),
        ('step = "0h"', 'name = "y"', "not '0h'"),
        ("horizon = 10001", 'name = "y"', "limit of 10,000"),
        ("horizon = 9\nmax_rows = 8", 'name = "y"', "max_rows"),
        ('quasi_identifiers = ["z"]', 'name = "y"', "cannot name 'z'"),
        ('effects = [{cause = "x", target = "z", at = [0, 1], shifts = [0, 1]}]', 'name = "y"', "no variable 'z'"),
    ],
)
def test_parts_that_do_not_fit_together_are_named(make_task, head, variable, message):
    with pytest.raises(HealthGymError, match=message):
        make_task('name = "x"', variable, head=f'time = "t"\n{head}')


def test_a_task_made_in_python_is_checked_too():
    actions = tuple(Variable(f"a{place}", "binary", "action") for place in range(13))
    with pytest.raises(HealthGymError, match="limit of 4,096 actions"):
        Task(name="t", id="id", variables=actions)


def test_a_models_task_must_be_complete(make_task):
    with pytest.raises(HealthGymError, match="'x' has no levels"):
        parse_task(format_task(make_task('name = "x", type = "categorical"')), "a model")


def test_a_task_saved_by_notepad_is_the_same(save):
    assert load_task(save("\ufeff" + TEXTS[0].replace("\n", "\r\n"), "task.toml")) == load_task("hiv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", r"needs a \[\[variables\]\]"),
        (TEXTS[0].encode("cp1252"), "not UTF-8"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
        (b"a = " + b"9" * 100_000, "digits"),
        (b"#" * (MAX_TASK_BYTES + 1), "past the limit"),
    ],
    ids=["empty", "cp1252", "nested", "long number", "large"],
)
def test_a_file_that_is_no_task_is_named(save, content, message):
    with pytest.raises(HealthGymError, match=rf"task\.toml: .*{message}"):
        load_task(save(content, "task.toml"))


def test_an_unknown_name_lists_the_built_in_tasks():
    with pytest.raises(HealthGymError, match="hiv, hypotension, sepsis"):
        load_task("HIV")


def assert_refused_or_usable(text):
    task = None
    with suppress(HealthGymError):
        task = parse_task(text, "damaged")
    if task is not None:
        observations, _ = Observer(task)(task.initial_chart[None], np.zeros(1))
        assert np.isfinite(observations).all()
        assert task.encode_action(task.decode_action(task.action_count - 1)) == task.action_count - 1


@settings(max_examples=150)
@given(st.sampled_from(TEXTS), st.floats(0, 1), st.integers(0, 40), st.binary(max_size=3))
def test_damaged_bytes_give_our_own_error_or_a_usable_task(text, where, removed, added):
    start = int(where * len(text))
    assert_refused_or_usable(text.encode()[:start] + added + text.encode()[start + removed :])


WORDS = st.sampled_from(["", "VL", "MAP", "Gender", "VL (M)", "action", "static", "ignored", "binary", "log", "visit"])
SCALARS = WORDS | st.booleans() | st.integers(-2, 5) | st.floats() | st.just(10**400)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(WORDS, SCALARS, max_size=1)


@settings(max_examples=300)
@given(st.data())
def test_damaged_fields_give_our_own_error_or_a_usable_task(data):
    fields = copy.deepcopy(data.draw(st.sampled_from(FIELDS)))
    holders = [fields, fields["reward"], *fields["variables"], *fields.get("effects", [])]
    holder = holders[data.draw(st.integers(0, len(holders) - 1))]
    known = Task.__struct_fields__ if holder is fields else Variable.__struct_fields__
    field = data.draw(st.sampled_from([*holder, *known, "actions", "as_action"]))
    if holder.pop(field, None) is None or data.draw(st.booleans()):
        holder[field] = data.draw(VALUES)
    assert_refused_or_usable(tomli_w.dumps(fields))
