import gzip

import nibabel
import nrrd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.ndimage import gaussian_filter

from shapezoo.geometry import InputError
from shapezoo.geometry.files import outline_from_image, read_shape, surface_from_mask

CENTRE = np.array([11.3, -20.2, 35.6])
MIDDLE = (25.3, 54.8)  # off the grid: a circle that grazes pixel centres is half a pixel off in its own mask
AFFINE = np.array([[0, -0.8, 0, 26], [-1, 0, 0, -6], [0, 0, 2, 20], [0, 0, 0, 1.0]])  # left-handed


@pytest.fixture
def ball():
    """Of radius 10 mm around CENTRE."""
    world = np.moveaxis(np.indices((30, 36, 16)), 0, -1) @ AFFINE[:3, :3].T + AFFINE[:3, 3]
    return (np.linalg.norm(world - CENTRE, axis=-1) < 10).astype("u1")


def test_probabilities_are_no_mask_but_scaled_labels_are(ball):
    assert surface_from_mask(ball * 0.2, AFFINE).points.equal(surface_from_mask(ball, AFFINE).points)
    with pytest.raises(InputError, match="threshold it"):
        surface_from_mask(gaussian_filter(ball.astype(float), 1), AFFINE)


def test_ball_is_round_outward_and_in_place(ball, enclosed):
    shape = surface_from_mask(ball, AFFINE)
    assert enclosed(shape) == pytest.approx(4 / 3 * np.pi * 1000, rel=0.01)
    radii = np.linalg.norm(shape.points.numpy() - CENTRE, axis=1)
    assert np.sqrt(np.mean((radii - 10) ** 2)) < 0.2
    a, b, c = shape.points[shape.cells].numpy().transpose(1, 0, 2)
    # The staircase of marching cubes has a tenth more area.
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(400 * np.pi, rel=0.02)


@pytest.mark.parametrize("version", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_and_nrrd_share_a_frame(tmp_path, ball, version):
    image = version(ball[..., None], np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "a.nii.gz")
    lps = np.diag([-1, -1, 1, 1]) @ AFFINE
    header = {
        "space": "left-posterior-superior",
        "space directions": lps[:3, :3].T,
        "space origin": lps[:3, 3],
    }
    nrrd.write(str(tmp_path / "a.nrrd"), ball, header)
    for name in ("a.nii.gz", "a.nrrd"):
        path = (tmp_path / name).rename(tmp_path / name.title())
        np.testing.assert_allclose(read_shape(path).points, surface_from_mask(ball, AFFINE).points, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1, 1), (1, 1, 20), (1, 12, 12), (5, 5, 5)])
@pytest.mark.parametrize("sides", [(1, 1, 1), (4, 1, 1)])
def test_thin_masks_that_fill_their_array(enclosed, size, sides):
    shape = surface_from_mask(np.ones(size), np.diag([*sides, 1]))
    assert enclosed(shape) == pytest.approx(np.prod(size) * np.prod(sides), rel=0.01)
    np.testing.assert_allclose(np.ptp(shape.points.numpy(), axis=0) / sides, size, atol=1)


def test_thick_slices_leave_no_terraces():
    """On a ball the normals are radial. Terraces would put them 17° off."""
    world = np.moveaxis(np.indices((60, 60, 15)), 0, -1) * [0.5, 0.5, 2] - 13.7
    shape = surface_from_mask(np.linalg.norm(world, axis=-1) < 12, np.diag([0.5, 0.5, 2, 1]))
    a, b, c = (shape.points[shape.cells].numpy() - 13.7).transpose(1, 0, 2)
    normals, radial = np.cross(b - a, c - a), (a + b + c) / np.linalg.norm(a + b + c, axis=1)[:, None]
    assert np.degrees(np.arccos((normals * radial).sum() / np.linalg.norm(normals, axis=1).sum())) < 6


@pytest.mark.parametrize("sides", [(1, 1, 1), (1, 1, 4), (4, 1, 1)])
def test_a_thin_rod_on_a_large_body_keeps_its_thickness(sides):
    mask = np.zeros((15, 15, 40))
    mask[:, :, :15] = mask[7, 7, :] = 1
    points = surface_from_mask(mask, np.diag([*sides, 1])).points.numpy() / sides
    rod = points[(points[:, 2] > 20) & (points[:, 2] < 34)]
    np.testing.assert_allclose(np.linalg.norm(rod[:, :2] - 7, axis=1), 0.55, atol=0.15)
    assert points[:, 2].max() > 38.5


@given(mask=arrays(bool, (4, 4, 4), fill=st.nothing()).filter(np.any))
def test_any_mask_gives_a_closed_surface_of_its_volume(enclosed, mask):
    for thickness in (1, 3):
        shape = surface_from_mask(mask, np.diag([1, 1, thickness, 1]))
        assert enclosed(shape) == pytest.approx(thickness * mask.sum(), rel=0.02)


def test_labels(enclosed):
    mask = np.repeat([1, 2, 2, 5, 5, 5], 16).reshape(6, 4, 4)
    for label, voxels in ((None, 96), (2, 32), ([1, 5], 64)):
        assert enclosed(surface_from_mask(mask, np.eye(4), label)) == pytest.approx(voxels, rel=0.01)
    with pytest.raises(InputError, match="no label 3; its labels are: 1, 2, 5"):
        surface_from_mask(mask, np.eye(4), [1, 3])
    with pytest.raises(InputError, match="empty"):
        surface_from_mask(0 * mask, np.eye(4))


def test_masks_that_unpack_to_too_much(save, refusal):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    assert "too large" in refusal(save("a.nii.gz", gzip.compress(header.binaryblock + bytes(1000))))
    text = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: {0} {0} {0}\nencoding: gzip\n\n"
    packed = gzip.compress(bytes(10**6))
    assert "too large" in refusal(save("a.nrrd", text.format(2000).encode() + packed))
    assert "more voxels" in refusal(save("a.nrrd", text.format(2).encode() + packed))


def test_real_hippocampi(real_data, enclosed):
    for path in sorted((real_data / "public" / "hippocampus").glob("*.nii.gz"))[::60]:
        voxels = np.count_nonzero(nibabel.load(path).dataobj)
        assert enclosed(read_shape(path)) == pytest.approx(voxels, rel=0.01)


def ring():
    """The share of each pixel in a ring of radii 8 and 20 around MIDDLE, with y up."""
    row, column = np.indices((80, 60))
    radius = np.hypot(column - MIDDLE[0], 79 - row - MIDDLE[1])
    return np.clip(np.minimum(20 - radius, radius - 8) + 0.5, 0, 1)


def picture(style):
    grey, hard = (255 * ring()).astype("u1"), ring() > 0.5
    if style == "palette":
        image = Image.fromarray(hard.astype("u1"))
        image.putpalette([255, 255, 255, 200, 0, 0])
        return image
    pixels = {
        "light": grey,
        "dark": 255 - grey,
        "bits": hard,
        "ones": hard.astype("u1"),
        "deep": hard.astype("u2") * 40000,
        "labels": (hard * np.where(np.arange(60) < 25, 1, 9)).astype("u1"),
        "colour": np.dstack([255 - grey, grey // 2, 0 * grey]),
        "alpha": np.dstack([0 * grey] * 3 + [grey]),
        "opaque": np.dstack([255 - grey] * 3 + [0 * grey + 255]),
    }
    return Image.fromarray(pixels[style])


@pytest.mark.parametrize(
    "name",
    [
        "light.png",
        "dark.jpg",
        "bits.bmp",
        "ones.png",
        "deep.tif",
        "labels.png",
        "palette.png",
        "colour.png",
        "alpha.png",
        "opaque.png",
    ],
)
def test_pictures_of_a_ring(tmp_path, enclosed, name):
    picture(name.partition(".")[0]).save(tmp_path / name)
    shape = read_shape(tmp_path / name)
    assert enclosed(shape) == pytest.approx(np.pi * (20**2 - 8**2), rel=0.02)
    radii = np.linalg.norm(shape.points.numpy() - MIDDLE, axis=1)
    assert np.abs(np.abs(radii - 14) - 6).max() < 0.4
    length = shape.points[shape.cells].diff(dim=1).norm(dim=2).sum()
    assert length == pytest.approx(2 * np.pi * 28, rel=0.015)


def test_label_in_a_picture(tmp_path, refusal):
    picture("labels").save(tmp_path / "a.png")
    assert read_shape(tmp_path / "a.png", label=9).points[:, 0].min() > 24
    assert "1, 9" in refusal(tmp_path / "a.png", label=2)
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    assert "empty" in refusal(tmp_path / "a.png")


def test_contour_of_a_single_pixel_at_the_border(enclosed):
    shape = outline_from_image([[4, 0], [0, 0]], level=1)
    assert sorted(shape.points.tolist()) == [[-0.75, 1], [0, 0.25], [0, 1.75], [0.75, 1]]
    assert enclosed(shape) == 2 * 0.75**2


@given(image=arrays("u1", (5, 5), elements=st.integers(0, 2), fill=st.nothing()).filter(np.ptp))
def test_contours_through_pixel_centres_have_no_empty_segments(enclosed, image):
    shape = outline_from_image(image)
    assert enclosed(shape) > 0
    assert shape.points[shape.cells].diff(dim=1).norm(dim=2).min() > 0
