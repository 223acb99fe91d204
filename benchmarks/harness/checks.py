"""A contender's results beside those of the reference."""

from typing import Any

import numpy as np
import torch
from tasks.task import Task


def as_tensors(result: Any) -> list[torch.Tensor]:
    def one(value: Any) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return value.detach()
        if isinstance(value, np.ndarray | np.generic | int | float):
            return torch.from_numpy(np.array(value))
        return torch.from_dlpack(value.copy())

    return [one(value) for value in (result if isinstance(result, tuple | list) else [result])]


def error_of_norm(got: torch.Tensor, right: torch.Tensor) -> float:
    alike = (got == right) | (got.isnan() & right.isnan())
    return float(torch.where(alike, 0, got - right).norm() / right[right.isfinite()].norm().clamp(min=1e-300))


def error_of_elements(got: torch.Tensor, right: torch.Tensor) -> float:
    return float((got - right).abs().max() / right.abs().max())


def statistics(values: torch.Tensor) -> torch.Tensor:
    return torch.stack([values.abs().mean(), values.square().mean().sqrt(), (values == 0).double().mean()])


def check(task: Task, results: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    """Raises ValueError unless each result is within the task's tolerance."""
    if len(results) != len(expected):
        raise ValueError(f"{len(results)} results, not {len(expected)}")
    for pair in zip(results, expected, strict=True):
        got, right = (v.to(pair[1].device, torch.complex128 if v.is_complex() else torch.float64) for v in pair)
        if got.shape != right.shape:
            raise ValueError(f"shape {tuple(got.shape)}, not {tuple(right.shape)}")
        if task.is_random:
            got, right = statistics(got), statistics(right)
        error = error_of_elements(got, right) if task.elementwise else error_of_norm(got, right)
        if not (error < task.tolerance if task.elementwise else error <= task.tolerance):
            raise ValueError(f"wrong result: relative error {error:.2g}")
