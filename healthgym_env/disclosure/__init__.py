"""The ten-people rule: nothing that leaves the building may rest on fewer."""

from healthgym_env.disclosure.people import (
    MIN_PEOPLE,
    are_enough,
    common_values,
    count_people,
    is_enough,
    people_by_level,
    tenth_highest,
)

__all__ = ["MIN_PEOPLE", "are_enough", "common_values", "count_people", "is_enough", "people_by_level", "tenth_highest"]
