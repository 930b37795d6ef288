"""The pretrained lddmm-net on its test hippocampi, beside `register` with and without it as a warm start.

python benchmarks/lddmm_net.py
"""

import time
from collections import defaultdict

import numpy as np
import torch
from common import data_set

from shapezoo.geometry.lddmm import register
from shapezoo.geometry.lddmm.checks import least_jacobian
from shapezoo.geometry.proximity import surface_distance
from shapezoo.models import load_pretrained


def main():
    data, model = data_set("hippocampus"), load_pretrained("lddmm-net.hippocampus")
    encoder = load_pretrained("lddmm-net.hippocampus")
    encoder.network.gains = torch.nn.ParameterList()
    shapes, rows = [data.cohort.shape(row) for row in data.parts["test"]], defaultdict(list)
    model.register(shapes[0])  # loads the compiled code
    for shape in shapes:
        template, _ = model.flow(shape)
        for name, function, settings in (
            ("lddmm-net, its code alone", encoder.flow, None),
            ("lddmm-net", model.flow, None),
            ("`register`", register, {"align": False}),
            ("`model.register`", model.register, {}),
            ("`register`, 5 iterations a level", register, {"align": False, "iterations": 5}),
            ("`model.register`, 5 iterations a level", model.register, {"iterations": 5}),
        ):
            start = time.perf_counter()
            found = function(*[template] * (function is register), shape, **settings or {})
            took = time.perf_counter() - start
            if settings is None:
                warped, rest = found[1].deform(template), (least_jacobian(found[1], template.points), 0, 0)
            else:
                warped, rest = found.warped, (found.min_jacobian, found.iterations, found.converged)
            rows[name].append((surface_distance(warped, shape), took, *rest))
    print(f"| On {len(shapes)} shapes | Error | Worst | Least Jacobian | ms | Iterations | Converged |")
    print("|---" * 7 + "|")
    for name, values in rows.items():
        errors, times, jacobians, iterations, converged = np.array(values).T
        fit = f"{errors.mean():.3f} | {errors.max():.3f} | {jacobians.min():.2f} | {1e3 * times.mean():.0f}"
        print(f"| {name} | {fit} | {iterations.mean():.0f} | {converged.sum():.0f} |")


if __name__ == "__main__":
    main()
