"""Penalised steps for too many coefficients to form X'WX: conjugate gradients on its products."""

from dataclasses import dataclass

import numpy as np

from linkfit.data.table import Array
from linkfit.design.rows import Rows
from linkfit.solve.newton import SUFFICIENT_DECREASE, Point
from linkfit.solve.problem import Problem

FORCING = 0.02  # the share of the residual that a step may leave to the next
MAX_PRODUCTS, MAX_ROUNDS, MAX_HALVINGS = 200, 8, 30


@dataclass(frozen=True)
class Products:
    """The information at each point, known by its products, and a diagonal to precondition them."""

    problem: Problem
    diagonal: Array

    @staticmethod
    def at(problem: Problem, beta: Array) -> "Products":
        likelihood, parameters = problem.likelihood, problem.parameters
        coefficients = parameters.coefficients(beta)

        def squares(rows: Rows) -> Array:
            second = likelihood.derivatives(rows.y, rows.eta(coefficients)).information()
            weights = (rows.weighed(second[k, k]) for k in range(len(coefficients)))
            return np.concatenate([rows.design.squares(w) for w in weights])

        return Products(problem, problem.data.sum(squares)[parameters.places])

    def learn(self, move: Array, change: Array) -> None:
        """There is nothing to learn, since the products are always fresh."""

    def minimum(self, point: Point, l1: Array, l2: Array) -> Array:
        """Newton steps with the signs held, each cut off at zero (Byrd and others, 2016)."""
        x, slope = point.beta, point.gradient + l2 * point.beta
        scale = 1 / np.where(self.diagonal + l2 > 0, self.diagonal + l2, np.inf)
        goal = None
        for _ in range(MAX_ROUNDS):
            signs = np.where(x != 0, np.sign(x), -np.sign(slope))
            movable = (x != 0) | (np.abs(slope) > l1)
            residual = -(slope + l1 * signs) * movable
            goal = FORCING**2 * (scale @ residual**2) if goal is None else goal
            if scale @ residual**2 <= goal:
                break
            step = self._conjugate_gradients(point, l2, residual, scale * movable, goal)
            for _ in range(MAX_HALVINGS):
                new = np.where((l1 > 0) & ((x + step) * signs < 0), 0, x + step)
                change = self._times(point, l2, new - x)
                if (new - x) @ change / 2 < (1 - SUFFICIENT_DECREASE) * (residual @ (new - x)):
                    x, slope = new, slope + change
                    break
                step /= 2
        return x

    def _conjugate_gradients(
        self, point: Point, l2: Array, residual: Array, scale: Array, goal: float
    ) -> Array:
        step, direction = np.zeros(len(residual)), scale * residual
        size = residual @ direction
        for _ in range(MAX_PRODUCTS):
            change = self._times(point, l2, direction)
            if not direction @ change > 0:
                return step if step.any() else direction
            length = size / (direction @ change)
            step, residual = step + length * direction, residual - length * change
            before, size = size, scale @ residual**2
            if size <= goal:
                break
            direction = scale * residual + size / before * direction
        return step

    def _times(self, point: Point, l2: Array, vector: Array) -> Array:
        likelihood, parameters = self.problem.likelihood, self.problem.parameters
        both = np.vstack([parameters.coefficients(point.beta), parameters.spread(vector)])

        def product(rows: Rows) -> Array:
            eta, moved = np.split(rows.design.dot_each(both), 2)
            eta[0] += 0 if rows.offset is None else rows.offset
            out = np.zeros_like(moved)
            for (k, m), h in likelihood.derivatives(rows.y, eta).information().items():
                out[k] += h * moved[m]
                out[m] += h * moved[k] * (k != m)
            return parameters.gradient(rows, [rows.weighed(own) for own in out])

        return self.problem.data.sum(product) + l2 * vector
