from healthgym_env.tasks.loading import BUILT_IN, TaskLike, format_task, load_task, parse_task
from healthgym_env.tasks.task import Task
from healthgym_env.tasks.variable import Variable

__all__ = ["BUILT_IN", "Task", "TaskLike", "Variable", "format_task", "load_task", "parse_task"]
