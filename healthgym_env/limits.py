"""The sizes that we accept."""

MAX_ROWS = 50_000_000
MAX_LONG_ROWS = 500_000_000  # in a table with a row for each measurement, which is read in batches
MAX_EVENTS = 150_000_000  # values that a task takes from one long table, at 20 bytes each
MAX_CELLS = 1_000_000_000  # rows times columns; a cohort takes 8 bytes a cell
MAX_COLUMNS = 5_000  # in a table, read or not
MAX_VARIABLES = 500
MAX_LEVELS = 1_000
MAX_ACTIONS = 4_096
MAX_STAY_ROWS = 10_000
MAX_UNPACKING = 200  # times a compressed file's size
FREE_UNPACKED_BYTES = 100 * 2**20  # what any file may unpack to
MAX_WORKBOOK_BYTES = 512 * 2**20  # unpacked
MAX_WORKBOOK_CELLS = 20_000_000  # empty ones included
MAX_TASK_BYTES = 4 * 2**20
MAX_MODEL_BYTES = 512 * 2**20
