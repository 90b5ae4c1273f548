"""Reports are ordered by the API server."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("machines", sa.Column("report_version", sa.BigInteger))
