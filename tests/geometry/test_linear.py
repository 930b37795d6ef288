import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from shapezoo.geometry import InputError
from shapezoo.geometry.statistics.clusters import cluster, principal_coordinates
from shapezoo.geometry.statistics.linear import fit_linear, held_out_scores, indicators, permutation_test


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_one_response_gives_the_classical_tests(rng):
    x, groups = 1e9 + rng.normal(size=30), np.repeat(list("abc"), 10)
    y = rng.normal(size=30) + 0.3 * (x - 1e9)
    found, truth = permutation_test(x, y), stats.linregress(x - 1e9, y)
    assert (found.fit.effects[0], found.fit.r2) == pytest.approx((truth.slope, truth.rvalue**2))
    assert found.p == pytest.approx(truth.pvalue, abs=0.015)
    found, truth = permutation_test(indicators(groups)[1], y), stats.f_oneway(*y.reshape(3, 10))
    assert found.fit.f == pytest.approx(truth.statistic) and found.p == pytest.approx(truth.pvalue, abs=0.02)
    np.testing.assert_allclose(found.fit.effects, y.reshape(3, 10).mean(1)[1:] - y[:10].mean())


def test_repeated_subjects_give_the_paired_test_or_count_once(rng):
    y, subjects = 5 * rng.normal(size=(12, 1)) + rng.normal(size=(12, 2)) + [0, 0.7], np.arange(12).repeat(2)
    found, truth = permutation_test(np.tile([0, 1], 12), y.ravel(), subjects=subjects), stats.ttest_rel(*y.T)
    assert found.fit.f == pytest.approx(truth.statistic**2) and found.p == pytest.approx(
        truth.pvalue, abs=0.02
    )
    found = fit_linear(subjects < 6, y.ravel(), subjects=subjects)
    assert found.freedom == (1, 10)
    assert found.f == pytest.approx(stats.ttest_ind(*y.mean(1).reshape(2, 6)).statistic ** 2)


def test_the_error_rates_hold_beside_a_confounder(rng):
    tests = []
    for seed in range(1000):
        age = rng.normal(size=20)
        y = rng.normal(size=(20, 30, 2)) + 3 * age[:, None, None]
        study = age + 0.5 * rng.normal(size=20), y, age
        tests.append(permutation_test(*study, permutations=99, seed=seed, interchangeable=True))
        guarded = permutation_test(*study, permutations=99, seed=seed)
        assert guarded.p >= tests[-1].p and (guarded.p_corrected >= tests[-1].p_corrected).all()
    assert 0.03 < np.mean([test.p <= 0.05 for test in tests]) < 0.07
    assert 0.03 < np.mean([test.p_corrected.min() <= 0.05 for test in tests]) < 0.07
    assert np.mean([test.p_uncorrected.min() <= 0.05 for test in tests]) > 0.6


def own_slopes(rng):
    """Each of 12 subjects changes steadily over 5 visits, in a direction of its own."""
    visits, subjects = np.tile(np.arange(5), 12), np.arange(12).repeat(5)
    y = rng.normal(size=(60, 10)) + (3 + visits[:, None] / 2) * rng.normal(size=(12, 10))[subjects]
    return visits, y[..., None], None, subjects


def varied_patients(rng):
    """The 10 patients vary twice as much as the 30 controls, about the same mean."""
    ill = np.arange(40) < 10
    return ill, rng.normal(size=(40, 10, 1)) * (1 + ill)[:, None, None]


@pytest.mark.parametrize("study", [own_slopes, varied_patients])
def test_the_error_rates_hold_where_rows_are_not_interchangeable(rng, study):
    """Permutations alone reject 35% to 60% of these. The bound is three standard errors above 5%."""
    tests = [permutation_test(*study(rng), permutations=99, seed=seed) for seed in range(400)]
    rates = np.mean([(test.p <= 0.05, test.p_corrected.min() <= 0.05) for test in tests], 0)
    assert (rates > 0.02).all() and (rates < 0.05 + 3 * (0.05 * 0.95 / 400) ** 0.5).all()


def test_a_few_second_scans_do_not_stand_for_the_cohort(rng):
    subjects, ages, y = np.r_[np.arange(30), 0, 1], rng.uniform(20, 80, 30), rng.normal(size=30)
    found = fit_linear(np.r_[ages - (np.arange(30) < 2), ages[:2] + 1], y[subjects], subjects=subjects)
    assert not found.within and found.effects[0] == pytest.approx(stats.linregress(ages, y).slope)


def test_one_subject_is_tested_on_its_own(rng):
    times = np.arange(12)
    assert permutation_test(times, times + rng.normal(size=12), subjects=["a"] * 12).p < 0.001


def test_the_map_finds_the_sites_with_an_effect_whatever_their_scale(rng):
    x, y = rng.normal(size=40), rng.normal(size=(40, 200, 1))
    y[:, :5] += 1.5 * x[:, None, None]
    y = y * np.geomspace(1e-3, 1e3, 200)[:, None]
    y[:, -1] = 0.1
    found = permutation_test(x, y, permutations=999)
    assert np.flatnonzero(found.p_corrected <= 0.05).tolist() == list(range(5))
    assert found.p_corrected.min() == 0.001 and found.p_corrected[-1] == 1
    assert (found.p_corrected >= found.p_uncorrected).all()


def test_designs_that_say_nothing_are_refused(rng):
    x, y = rng.normal(size=(2, 9))
    for arguments, message in (
        ((0 * x + 0.1, y), "constant"),
        ((x, y, 3 * x + 1), "follows from"),
        ((x[:2], y[:2]), "too few"),
        ((x, y[1:]), "a row for each"),
        ((x, y * np.nan), "finite"),
    ):
        with pytest.raises(InputError, match=message):
            fit_linear(*arguments)


def test_clusters_and_their_number_are_found(rng):
    truth = np.repeat([1, 0, 2], [10, 15, 5])
    points = rng.normal(size=(30, 2)) + np.array([[0, 0], [12, 0], [0, 12]])[truth]
    distances = cdist(points, points)
    found = cluster(distances)
    assert found.labels.tolist() == truth.tolist() and found.silhouettes.mean() > 0.7
    assert found.medoids[1] == np.linalg.norm(points[:10] - points[:10].mean(0), axis=1).argmin()
    assert cluster(distances, 2).labels.max() == 1
    np.testing.assert_allclose(cdist(*[principal_coordinates(distances)] * 2), distances, atol=1e-9)
    for bad, count, message in ((distances, 30, "cannot make"), (np.triu(distances), 2, "symmetric")):
        with pytest.raises(InputError, match=message):
            cluster(bad, count)


def test_held_out_scores_follow_a_real_effect_and_no_other():
    rng = np.random.default_rng(0)
    ages, noise = rng.normal(size=(2, 40)), rng.normal(size=(20, 40, 300))
    chance = [np.corrcoef(ages[0], held_out_scores(ages[0], y))[0, 1] for y in noise]
    assert abs(np.mean(chance)) < 0.15  # along the direction fitted to all, it is over 0.9
    real = noise[0] + np.outer(ages[0], rng.normal(size=300))
    assert np.corrcoef(ages[0], held_out_scores(ages[0], real, ages[1]))[0, 1] > 0.98
    twice = held_out_scores(ages[0].repeat(2), noise[0].repeat(2, 0), subjects=np.arange(80) // 2)
    assert np.corrcoef(ages[0], twice[::2])[0, 1] < 0.5
