"""Gradient steps, the line search and the QR updates, against plain NumPy."""

import numpy as np
import pytest

from varspace.common.clock import Clock
from varspace.concave.kernels import rotations
from varspace.concave.kernels.line_search import kinks_passed
from varspace.model.landscape import Landscape
from varspace.pricing.kinked import ascent as kinked
from varspace.pricing.kinked import smoothed
from varspace.pricing.kinked.kernels import on_boundary
from weight_sets import every


def draw(box):
    random = np.random.default_rng(0)
    design = np.column_stack([random.normal(size=(25, box.d)), np.ones(25)])
    theta = box.to_boundary(random.normal(size=(9, box.d + 1)))[0]
    return design, random.normal(size=(9, 25)), theta


@every
def test_gradient_steps(box):
    unit, lengths = box.in_unit_coordinates(), np.geomspace(0.1, 0.01, 6)
    design, bends, xi = draw(unit)
    linear, found, path, values = 0.1 * bends @ design, xi.copy(), [], []
    on_boundary(design.T.copy(), box.geometry, linear, bends, lengths, found)
    for length in lengths:
        gradient = linear + (bends * (xi @ design.T > 0)) @ design
        path.append(xi)
        values.append((gradient * xi).sum(axis=1))
        step = length * gradient / np.linalg.norm(gradient, axis=1, keepdims=True)
        xi = unit.to_boundary(unit.project(xi + step))[0]
    assert found == pytest.approx(np.array(path)[np.argmax(values, axis=0), range(9)], abs=1e-12)


@every
def test_kinked_ascent_never_descends_from_a_positive_height(box):
    design, duals, theta = draw(box)
    for dual, start in zip(duals, theta, strict=True):
        before = dual @ np.maximum(design @ start, 0.1 * design @ start)
        dual, before = np.sign(before) * dual, abs(before)
        ascent = kinked.Ascent(box, design, 0, Clock())
        end = ascent.run((0.1, 1), dual[None], start[None], -np.inf)[0]
        after = dual @ np.maximum(design @ end, 0.1 * design @ end)
        assert after >= before - 1e-12


@every
def test_smoothed_ascent(box):
    design, duals, theta = draw(box)
    landscape, lengths = Landscape.first_layer(None, design, box), np.geomspace(0.1, 0.02, 3)
    unit, dual, xi, velocity = landscape.unit, duals[0], theta / box.extent, 0
    path = smoothed.Path(lengths, smoothing=0.15, momentum=0.3)
    found = smoothed.Smoothed(landscape, (0.2, 1.0), dual, Clock()).ascend(xi, path)
    points = landscape.features * np.append(np.ones(box.d), box.low < box.high)
    signs = np.sign(np.maximum(xi @ points.T, 0.2 * xi @ points.T) @ dual)[:, None]
    for length in lengths:
        distances = xi @ points.T / np.linalg.norm(points, axis=1)
        slopes = 0.6 + 0.4 * np.clip(distances / (0.15 * length), -1, 1)
        gradient = signs * (slopes * dual) @ points
        step = length * gradient / np.linalg.norm(gradient, axis=1, keepdims=True)
        moved = unit.project(xi + 0.3 * velocity + step)
        velocity, xi = moved - xi, moved
    xi = unit.to_boundary(xi)[0]
    heights = np.abs(np.maximum(xi @ points.T, 0.2 * xi @ points.T) @ dual)
    assert found == pytest.approx(xi[np.argsort(-heights)], abs=1e-4)


def test_the_line_search_agrees_with_sorting():
    random = np.random.default_rng(0)
    for count in range(60):
        distances, kinks = random.random(count), np.arange(count)
        drops = np.where(random.random(count) < 0.03, np.inf, random.random(count))
        slope, order = count * random.random(), np.argsort(distances)
        passed = kinks_passed(kinks, count, distances, drops, slope)
        assert passed == np.searchsorted(np.cumsum(drops[order]), slope)
        assert set(kinks[:passed]) == set(order[:passed])
        assert set(kinks[: passed + 1]) == set(order[: passed + 1])


def test_the_factorisation_follows_its_vectors():
    random, basis, triangle, vectors = np.random.default_rng(0), np.eye(6), np.zeros((6, 6)), []
    for _ in range(100):
        rank = len(vectors)
        if rank == 6 or (rank > 1 and random.random() < 0.4):
            rotations.remove(basis, triangle, rank, place := int(random.integers(rank)))
            del vectors[place]
        else:
            vectors.append(random.normal(size=6))
            rotations.coordinates(basis, 0, 6, vectors[-1], triangle[rank])
            rotations.append(basis, triangle, rank)
        rank, target, found = len(vectors), random.normal(size=6), np.empty(6)
        rotations.coordinates(basis, 0, rank, target, found)
        rotations.solve(triangle, rank, found)
        assert found[:rank] == pytest.approx(np.linalg.lstsq(np.transpose(vectors), target)[0])
        assert basis @ basis.T == pytest.approx(np.eye(6), abs=1e-13)
