"""An incident knows its machine, and keeps the stages of its repair."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    # All may be null: during a rolling upgrade the old leader still writes.
    op.add_column("incidents", sa.Column("machine", sa.Text))
    op.add_column("actions", sa.Column("workflow", sa.Text))
    op.add_column("actions", sa.Column("stage", sa.Text))
    op.create_table(
        "incident_stages",
        sa.Column("id", _ROW_ID, nullable=False),
        sa.Column("incident_id", _ROW_ID, nullable=False),
        sa.Column("workflow", sa.Text, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("planned_at", _TIME, nullable=False),
        sa.Column("ended_at", _TIME),
        sa.PrimaryKeyConstraint("id", name="incident_stages_pk"),
        sa.ForeignKeyConstraint(
            ["incident_id"],
            ["incidents.id"],
            name="incident_stages_incident_id_fk",
            ondelete="CASCADE",
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "incident_stages_by_incident",
        "incident_stages",
        ["incident_id", "workflow", "stage"],
        unique=True,
    )
    op.create_index("incident_stages_by_end", "incident_stages", ["ended_at"])
