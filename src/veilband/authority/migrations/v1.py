"""The authority's first format, where upgrades begin. A new database is made from `schema.py` instead."""

revision = "1"
down_revision = None
