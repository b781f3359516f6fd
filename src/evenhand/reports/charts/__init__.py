"""Charts as SVG, drawn without a plotting library."""

from evenhand.reports.charts.sensitivity import sensitivity_chart

__all__ = ["sensitivity_chart"]
