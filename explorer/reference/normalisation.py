"""The three batch-norm ops, computed in f64."""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.reference.evaluator import Evaluator, semantics
from explorer.reference.numbers import rounded


def _features_last(op: Instruction, x: Array) -> Array:
    return np.moveaxis(x.astype(np.float64), op["feature_index"], -1)


def _sum(x: Array) -> Any:
    return x.sum(tuple(range(x.ndim - 1)))


def _mean(x: Array) -> Any:
    return _sum(x) / np.prod(x.shape[:-1], dtype=np.float64)


def _results(op: Instruction, full: Array, *per_feature: Array) -> tuple[Array, ...]:
    values = (np.moveaxis(full, -1, op["feature_index"]), *per_feature)
    return tuple(rounded(value, shape.dtype) for value, shape in zip(values, leaves(op.shape)))


def _normalised(op: Instruction, x: Array, *per_feature: Array) -> Any:
    scale, offset, mean, variance = (part.astype(np.float64) for part in per_feature)
    return (x - mean) / np.sqrt(variance + op["epsilon"]) * scale + offset


@semantics("batch-norm-inference")
def batch_norm_inference(evaluator: Evaluator, op: Instruction, operand: Array, *per_feature: Array) -> Array:
    return _results(op, _normalised(op, _features_last(op, operand), *per_feature))[0]


@semantics("batch-norm-training")
def batch_norm_training(evaluator: Evaluator, op: Instruction, operand: Array, scale: Array, offset: Array) -> Any:
    x = _features_last(op, operand)
    mean = _mean(x)
    variance = _mean((x - mean) ** 2)
    return _results(op, _normalised(op, x, scale, offset, mean, variance), mean, variance)


@semantics("batch-norm-grad")
def batch_norm_grad(evaluator: Evaluator, op: Instruction, operand: Array, *others: Array) -> Any:
    scale, mean, variance = (part.astype(np.float64) for part in others[:3])
    grad_output = _features_last(op, others[3])
    deviation = np.sqrt(variance + op["epsilon"])
    normalised = (_features_last(op, operand) - mean) / deviation
    grad_operand = scale / deviation * (grad_output - _mean(grad_output) - normalised * _mean(grad_output * normalised))
    return _results(op, grad_operand, _sum(grad_output * normalised), _sum(grad_output))
