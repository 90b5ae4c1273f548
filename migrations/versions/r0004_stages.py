"""An incident knows its machine."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # It may be null: during a rolling upgrade the old leader still writes.
    op.add_column("incidents", sa.Column("machine", sa.Text))
