"""The sizes that we accept."""

MAX_ROWS = 50_000_000
MAX_CELLS = 1_000_000_000  # rows times columns; a cohort takes 8 bytes a cell
MAX_COLUMNS = 5_000  # in a table, read or not
MAX_VARIABLES = 500
MAX_LEVELS = 1_000
MAX_ACTIONS = 4_096
MAX_STAY_ROWS = 10_000
MAX_TASK_BYTES = 4 * 2**20
MAX_MODEL_BYTES = 512 * 2**20
