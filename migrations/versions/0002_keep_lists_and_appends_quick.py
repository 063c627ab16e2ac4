"""Keep lists and appends quick"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WIDER_INDEXES = [
    ("dataset_chunks", ["dataset_id", "last"], ["dataset_id", "replaced_in", "last"]),
    ("tasks", ["status"], ["status", "job_id", "number"]),
    ("tasks", None, ["job_id", "stage", "number"]),
    ("issued_forecasts", None, ["version_id", "issued", "id"]),
    ("webhook_deliveries", ["webhook_id"], ["webhook_id", "created_at"]),
    ("schedule_runs", ["schedule_name"], ["schedule_name", "id"]),
]


def upgrade() -> None:
    op.add_column("dataset_chunks", sa.Column("replaced_in", sa.Integer(), nullable=False, server_default="2147483647"))
    for table, old, new in WIDER_INDEXES:
        if old:
            op.drop_index("_".join(["ix", table, *old]), table)
        op.create_index("_".join(["ix", table, *new]), table, new)
