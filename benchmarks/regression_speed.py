"""The classical solvers' times, with morphomatics' cubic beside ours.

python benchmarks/regression_speed.py
"""

import resource
import statistics
import time

from common import DATA

from shapezoo.geometry.manifolds import SPD, Kendall, Rotations
from shapezoo.geometry.measurements import read_measurements
from shapezoo.geometry.regression import fit_polynomial, fit_spline, permutation_test


def timed(title, function, repeats=1):
    """The median of the runs. Where there are several, one more goes before them."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        r2 = function()
        times.append(time.perf_counter() - start)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{title}: {statistics.median(times[-repeats:]):.3f} s, R² {r2:.4f}, peak so far {megabytes:.0f} MB",
        flush=True,
    )


def peer(rats):
    import jax
    import jax.numpy as jnp
    from morphomatics.manifold import Kendall as Shapes
    from morphomatics.stats import RiemannianRegression

    jax.config.update("jax_enable_x64", True)
    space, y = Shapes((8, 2)), jnp.asarray(rats.y.numpy())
    t = jnp.asarray(((rats.x - rats.x.min()) / (rats.x.max() - rats.x.min()))[:, 0].numpy())

    def fit():
        return RiemannianRegression(space, y, t, degree=3, verbose=False)

    r2 = float(fit().R2statistic)  # outside the clock, to its advantage
    timed("morphomatics, rats, cubic", lambda: (fit().trend.control_points.block_until_ready(), r2)[1], 3)


if __name__ == "__main__":
    files = DATA / "files"
    poses = read_measurements(files / "fr2_desk_groundtruth.txt", values=["qx", "qy", "qz", "qw"])
    timed("spline, 20,957 poses", lambda: fit_spline(Rotations(3), poses.x, poses.y).r2)
    timed("cubic, 20,957 poses", lambda: fit_polynomial(Rotations(3), poses.x, poses.y, 3).r2)
    rats = read_measurements(files / "rats.csv", inputs="rank:age_days")
    for order in (1, 2, 3):
        timed(f"rats, order {order}", lambda k=order: fit_polynomial(Kendall(8, 2), rats.x, rats.y, k).r2, 5)
    timed(
        "rats, cubic, 999 permutations",
        lambda: permutation_test(Kendall(8, 2), rats.x, rats.y, 3, rats.groups).r2,
    )
    tensors = read_measurements(files / "tensors_ols.csv", inputs=["i", "j", "k"], drop_invalid=True)
    timed("spline, 972 tensors", lambda: fit_spline(SPD(3), tensors.x, tensors.y).r2)
    peer(rats)
