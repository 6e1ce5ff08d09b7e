"""The policy that both daemons read, and its file."""

from gpuwarden.policy.model import (
    BudgetPolicy,
    FaultPolicy,
    LabelKey,
    Mode,
    NodeLabels,
    NodePolicy,
    Override,
    PodTemplate,
    Policy,
    RepairPolicy,
    StrikePolicy,
)
from gpuwarden.policy.probe import ProbePolicy

__all__ = [
    "BudgetPolicy",
    "FaultPolicy",
    "LabelKey",
    "Mode",
    "NodeLabels",
    "NodePolicy",
    "Override",
    "PodTemplate",
    "Policy",
    "ProbePolicy",
    "RepairPolicy",
    "StrikePolicy",
]
