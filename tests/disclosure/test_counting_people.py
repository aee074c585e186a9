import numpy as np

from healthgym_env.disclosure import are_enough, common_values, people_by_level, tenth_highest


def test_people_are_counted_and_not_their_rows():
    assert not are_enough(np.repeat(np.arange(9), 50))
    assert are_enough(np.arange(10) * 7)
    assert not are_enough(np.zeros(0, dtype=int))
    assert people_by_level(np.array([0, 0, 2, 2, 0]), np.array([0, 0, 0, 1, 5]), 4).tolist() == [2, 0, 2, 0]


def test_a_value_is_common_from_ten_people_on():
    values, people = np.repeat([1.5, 2.5], [10, 90]), np.r_[np.arange(10), np.arange(90) % 9]
    assert common_values(values, people).tolist() == [1.5]


def test_the_tenth_highest_takes_one_value_from_each_person():
    assert tenth_highest(np.arange(90.0), np.arange(90) // 3) == 62
    assert tenth_highest(np.arange(11.0), np.arange(11)) == 5
