"""The controller's Prometheus metrics. A larger fleet adds no series."""

from gpuwarden_controller.metrics.counters import Metrics
from gpuwarden_controller.metrics.gauges import Flag, Gauges

__all__ = ["Flag", "Gauges", "Metrics"]
