"""Charts as SVG, drawn without a plotting library."""

from evenhand.reports.charts.figure import Figure
from evenhand.reports.charts.scatter import Dot, Series, scatter_chart
from evenhand.reports.charts.sensitivity import sensitivity_chart

__all__ = ["Dot", "Figure", "Series", "scatter_chart", "sensitivity_chart"]
