"""What a run folder records, and what can be read from that alone. It loads without torch."""

from imfl_pl.run.advice import fixed_labels
from imfl_pl.run.budget import open_round, plan_quotas, quota_left
from imfl_pl.run.folder import RunFolder
from imfl_pl.run.ledger import Fit, Ledger
from imfl_pl.run.moved_paths import with_paths_found
from imfl_pl.run.report import Finding, Report, report_lines
from imfl_pl.run.results import Scope
from imfl_pl.run.state import Budget, Quota
from imfl_pl.run.status import Status, is_waiting, read_status, record_state, recording_stops, round_line, summarise

__all__ = [
    "Budget", "Finding", "Fit", "Ledger", "Quota", "Report", "RunFolder", "Scope", "Status", "fixed_labels",
    "is_waiting", "open_round", "plan_quotas", "quota_left", "read_status", "record_state", "recording_stops",
    "report_lines", "round_line", "summarise", "with_paths_found",
]  # fmt: skip
