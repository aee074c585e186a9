"""From files to a proposed task."""

from healthgym_env.tables.drafting.draft import Draft, draft_task, make_draft

__all__ = ["Draft", "draft_task", "make_draft"]
