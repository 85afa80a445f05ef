"""Alembic's entry point. `Database` hands it a connection that is locked and in a transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table=context.config.attributes["table"]
)
context.run_migrations()
