"""A fit's report, worded for a person."""

from imfl_pl.ledger.report import label_lines as label_lines, report_lines as report_lines
