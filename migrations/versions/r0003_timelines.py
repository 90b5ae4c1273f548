"""Incidents get timelines, and reports are ordered by the API server."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    # All may be null: during a rolling upgrade the old leader still writes.
    op.add_column("machines", sa.Column("report_version", sa.BigInteger))
    op.add_column("incidents", sa.Column("earlier_peak", sa.Text))
    op.add_column("incidents", sa.Column("earlier_devices", sa.Text))
    op.add_column("incidents", sa.Column("timeline_cut", sa.Boolean))
    reasons = op.create_table(
        "incident_reasons",
        sa.Column("id", _ROW_ID, nullable=False),
        sa.Column("incident_id", _ROW_ID, nullable=False),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("confidence", sa.Text, nullable=False),
        sa.Column("from_tenant", sa.Boolean, nullable=False),
        sa.Column("place", sa.Integer, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        *_keys("incident_reasons"),
        sqlite_autoincrement=True,
    )
    op.create_index("incident_reasons_by_incident", "incident_reasons", ["incident_id", "id"])
    pods = op.create_table(
        "incident_pods",
        sa.Column("id", _ROW_ID, nullable=False),
        sa.Column("incident_id", _ROW_ID, nullable=False),
        sa.Column("pod_key", sa.Text, nullable=False),
        sa.Column("pod", sa.Text),
        sa.Column("uid", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("owner_depth", sa.Integer, nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.Column("devices", sa.Text, nullable=False),
        sa.Column("since", _TIME),
        sa.Column("until", _TIME),
        *_keys("incident_pods"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "incident_pods_by_incident", "incident_pods", ["incident_id", "pod_key"], unique=True
    )
    _begin_timelines(reasons, pods)


def _keys(table: str) -> list[sa.Constraint]:
    return [
        sa.PrimaryKeyConstraint("id", name=f"{table}_pk"),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name=f"{table}_incident_id_fk", ondelete="CASCADE"
        ),
    ]


def _begin_timelines(reasons: sa.Table, pods: sa.Table) -> None:
    """With what the open incidents say now, which their next change overwrites."""
    query = sa.text(
        "SELECT id, updated_at, severity, confidence, summary, evidence, pods"
        " FROM incidents WHERE closed_at IS NULL ORDER BY id"
    )
    lines, names = [], []
    for row in op.get_bind().execute(query.columns(updated_at=_TIME)):
        rated = {"at": row.updated_at, "severity": row.severity, "confidence": row.confidence}
        rated["from_tenant"] = False
        for place, text in enumerate((row.summary, *json.loads(row.evidence))):
            lines.append({"incident_id": row.id, "place": place, "text": text, **rated})
        unknown = {"owner_depth": 0, "held": False, "devices": "[]"}
        for name in dict.fromkeys(json.loads(row.pods)):
            names.append({"incident_id": row.id, "pod_key": name, "pod": name, **unknown})
    op.bulk_insert(reasons, lines)
    op.bulk_insert(pods, names)
