"""Find which communities a text classifier treats worse, fix it, and show the evidence."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenhand._released import keep_old_paths
from evenhand._version import __version__
from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.classifiers.model import Model
    from evenhand.methods.base import Method
    from evenhand.workflows.annotate import GroupsResult, PredictResult, assign_groups, predict
    from evenhand.workflows.audit.api import audit
    from evenhand.workflows.audit.policies import PoliciesResult
    from evenhand.workflows.audit.result import AuditResult
    from evenhand.workflows.compare.api import compare
    from evenhand.workflows.compare.result import ComparisonResult
    from evenhand.workflows.debias.api import debias
    from evenhand.workflows.debias.estimator import Debiaser
    from evenhand.workflows.debias.result import DebiasResult
    from evenhand.workflows.explain import ExplainResult, explain
    from evenhand.workflows.gate.api import gate
    from evenhand.workflows.gate.result import GateResult, PolicyGateResult, UnlabelledGateResult
    from evenhand.workflows.loading import load
    from evenhand.workflows.merge.api import merge
    from evenhand.workflows.merge.result import MergeResult
    from evenhand.workflows.repair.api import repair
    from evenhand.workflows.repair.estimator import Repairer
    from evenhand.workflows.repair.result import RepairResult
    from evenhand.workflows.sample.api import sample
    from evenhand.workflows.sample.result import SampleResult

    # Nothing imports the papers, not even for their types.
    sweep: Callable[..., Any]
    SweepResult: type[Any]
    train_generator: Callable[..., Any]
    generate: Callable[..., Any]
    evaluate_generator: Callable[..., Any]
    GeneratorTrainingResult: type[Any]
    GenerateResult: type[Any]
    GeneratorEvaluationResult: type[Any]

# Imported on first use, so that the command line starts without the numeric libraries.
_HOMES = {
    "methods.base": ("Method",),
    "papers.generation.api": (
        "GenerateResult",
        "GeneratorEvaluationResult",
        "GeneratorTrainingResult",
        "evaluate_generator",
        "generate",
        "train_generator",
    ),
    "papers.rationales.sweep": ("SweepResult", "sweep"),
    "classifiers.model": ("Model",),
    "workflows.annotate": ("GroupsResult", "PredictResult", "assign_groups", "predict"),
    "workflows.audit.api": ("audit",),
    "workflows.audit.result": ("AuditResult",),
    "workflows.audit.policies": ("PoliciesResult",),
    "workflows.compare.api": ("compare",),
    "workflows.compare.result": ("ComparisonResult",),
    "workflows.debias.api": ("debias",),
    "workflows.debias.result": ("DebiasResult",),
    "workflows.debias.estimator": ("Debiaser",),
    "workflows.explain": ("ExplainResult", "explain"),
    "workflows.gate.api": ("gate",),
    "workflows.gate.result": ("GateResult", "PolicyGateResult", "UnlabelledGateResult"),
    "workflows.loading": ("load",),
    "workflows.merge.api": ("merge",),
    "workflows.merge.result": ("MergeResult",),
    "workflows.repair.api": ("repair",),
    "workflows.repair.result": ("RepairResult",),
    "workflows.repair.estimator": ("Repairer",),
    "workflows.sample.api": ("sample",),
    "workflows.sample.result": ("SampleResult",),
}

__all__ = [
    "AuditResult",
    "ComparisonResult",
    "DebiasResult",
    "Debiaser",
    "ExplainResult",
    "GateResult",
    "GenerateResult",
    "GeneratorEvaluationResult",
    "GeneratorTrainingResult",
    "GroupsResult",
    "InputError",
    "MergeResult",
    "Method",
    "Model",
    "PoliciesResult",
    "PolicyGateResult",
    "PredictResult",
    "RepairResult",
    "Repairer",
    "SampleResult",
    "SweepResult",
    "UnlabelledGateResult",
    "__version__",
    "assign_groups",
    "audit",
    "compare",
    "debias",
    "evaluate_generator",
    "explain",
    "gate",
    "generate",
    "load",
    "merge",
    "predict",
    "repair",
    "sample",
    "sweep",
    "train_generator",
]

keep_old_paths()


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"evenhand.{module}"), name)
    raise AttributeError(f"module 'evenhand' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
