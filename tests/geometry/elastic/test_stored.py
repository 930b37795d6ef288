"""These files stand for what users have stored, and are never to be written again."""

from pathlib import Path

import pytest
from helpers import circle

from shapezoo.geometry.elastic import ElasticAtlas, ElasticMatch
from shapezoo.geometry.proximity import surface_distance

STORED = Path(__file__).with_name("format-1")
pytestmark = pytest.mark.parametrize("metric", ["srv", "sobolev"])


def depth(shape):
    """Of r = 1 + depth · cos 3θ."""
    radii = shape.points.norm(dim=1)
    return float((radii.max() - radii.min()) / (radii.max() + radii.min()))


def test_a_match_of_format_1_opens_and_extrapolates(metric):
    match = ElasticMatch.load(STORED / f"{metric}-match.safetensors")
    gap = surface_distance(match.warped, circle(40, lobes=3, depth=0.3))
    assert gap / 2.4 == pytest.approx(match.error, abs=5e-4) and match.error < 0.005  # of the diameter
    assert [depth(match.moved(time)) for time in (0.5, 1.25)] == pytest.approx([0.2, 0.35], abs=0.02)


def test_an_atlas_of_format_1_opens_whole(metric):
    atlas = ElasticAtlas.load(STORED / f"{metric}-atlas.safetensors")
    assert atlas.names == list("012") and depth(atlas.template) == pytest.approx(0.2, abs=0.01)
    assert [depth(match.warped) for match in atlas.matches.values()] == pytest.approx(
        [0.1, 0.2, 0.3], abs=0.01
    )
    assert depth(atlas.regress([1, 2, 3])(2.5)) == pytest.approx(0.25, abs=0.01)
