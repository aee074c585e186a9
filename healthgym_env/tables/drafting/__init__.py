"""From files to a proposed task."""

from healthgym_env.tables.drafting.draft import Draft, draft_task, make_draft
from healthgym_env.tables.drafting.opening import Request

__all__ = ["Draft", "Request", "draft_task", "make_draft"]
