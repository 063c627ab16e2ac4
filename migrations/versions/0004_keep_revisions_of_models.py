"""Keep revisions of models"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # A version that has no row in `model_refreshes` is not refreshed, so the stored ones stay as they are.
    op.create_table(
        "model_refreshes",
        *_of_version("model_refreshes"),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("due_s", sa.BigInteger(), nullable=False),
        sa.Column("rows_changed", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=True),
        sa.Column("slot", sa.String(), nullable=True),
        sa.Column("leased_until", sa.Double(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.JSON(none_as_null=True), nullable=True),
        sa.PrimaryKeyConstraint("version_id", name="pk_model_refreshes"),
    )
    op.create_index("ix_model_refreshes_status_queued_at", "model_refreshes", ["status", "queued_at"])
    op.create_table(
        "model_states",
        *_of_version("model_states"),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version_id", name="pk_model_states"),
    )
    op.create_table(
        "model_revisions",
        *_of_version("model_revisions"),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("dataset_version", sa.Integer(), nullable=False),
        sa.Column("trained_end_s", sa.BigInteger(), nullable=False),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("contract", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("onnx", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version_id", "number", name="pk_model_revisions"),
    )
    op.create_index("ix_model_versions_dataset", "model_versions", ["dataset"])


def _of_version(table: str) -> tuple[sa.Column[int], sa.ForeignKeyConstraint]:
    return sa.Column("version_id", sa.Integer(), nullable=False), sa.ForeignKeyConstraint(
        ["version_id"], ["model_versions.id"], name=f"fk_{table}_version_id", ondelete="CASCADE"
    )
