import gzip
import itertools
import struct

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.openers import ImageOpener
from scipy.spatial.transform import Rotation

from tf_spline.io import read_volume

ARRAY = np.random.default_rng(0).integers(1, 1000, (9, 10, 11)).astype(np.int16)
RAS = from_matvec(np.diag([1.0, 2.0, 3.0]), [-4, -9, -15])  # Centred, as a stated orientation is.
LAS = np.diag([-1.0, 1, 1, 1]) @ RAS


def write(path, array=ARRAY, affine=RAS, kind=nibabel.Nifti1Image, **fields):
    image = kind(array, affine)
    image.to_filename(path)
    if fields:  # Afterwards, since nibabel would repair them.
        with ImageOpener(path) as file:
            content, size = file.read(), image.header_class.sizeof_hdr
        header = image.header_class(content[:size], check=False)
        for name, value in fields.items():
            header[name] = value
        with ImageOpener(path, "wb") as file:
            file.write(header.binaryblock + content[size:])
    return path


def assert_reads(path, array=ARRAY, affine=RAS, **options):
    read_array, read_affine = read_volume(path, **options)
    np.testing.assert_array_equal(read_array, array.astype(np.float32), strict=True)
    np.testing.assert_allclose(read_affine, affine, atol=1e-4)


def assert_refused(path, cause, **options):
    with pytest.raises(ValueError, match=cause) as caught:
        read_volume(path, **options)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nibabel.Nifti1Image),
        ("a.nii.gz", nibabel.Nifti1Image),
        ("A.NII.GZ", nibabel.Nifti1Image),
        ("a.nii", nibabel.Nifti2Image),
        ("a.nii.gz", nibabel.Nifti2Image),
        ("a.hdr", nibabel.Nifti1Pair),
        ("a.img.gz", nibabel.Nifti1Pair),
        ("a.mgz", nibabel.MGHImage),
        ("a.img", nibabel.Spm99AnalyzeImage),  # With its .mat file.
    ],
)
def test_formats(tmp_path, name, kind):
    assert_reads(write(tmp_path / name, ARRAY[::-1], LAS, kind))


def test_every_axis_order_gives_the_same_oblique_volume(tmp_path):
    oblique = from_matvec(Rotation.from_euler("xyz", [20, -10, 15], degrees=True).as_matrix()) @ RAS
    for order, signs in itertools.product(itertools.permutations(range(3)), np.ndindex(2, 2, 2)):
        flipped = np.flatnonzero(signs)
        to_ras = np.eye(4)
        to_ras[flipped, flipped], to_ras[flipped, 3] = -1, np.array(ARRAY.shape)[flipped] - 1
        stored, affine = np.flip(ARRAY, flipped).transpose(order), (oblique @ to_ras)[:, [*order, 3]]
        path = write(tmp_path / "a.nii", stored, affine)
        assert_reads(path, affine=oblique)
        assert_reads(path, stored, affine, reorder=False)


def test_byte_order_scale_factor_units_and_a_trailing_axis(tmp_path):
    header = nibabel.Nifti1Header(endianness=">")
    header.set_data_dtype(np.int16)
    image = nibabel.Nifti1Image(ARRAY[..., None], np.diag([1e-3, 1e-3, 1e-3, 1]) @ RAS, header)
    image.header.set_slope_inter(0.5, 7)
    image.header.set_xyzt_units("meter", "sec")
    image.to_filename(tmp_path / "a.nii")
    assert (tmp_path / "a.nii").read_bytes()[:4] == struct.pack(">i", 348)
    assert_reads(tmp_path / "a.nii", ARRAY * 0.5 + 7)


def test_non_finite_voxels_are_background(tmp_path):
    stored, expected = ARRAY.astype(np.float64), ARRAY.copy()
    stored[0, 0, :4], expected[0, 0, :4] = [np.nan, np.inf, -np.inf, 1e300], 0
    assert_reads(write(tmp_path / "a.nii", stored), expected)


def without_codes(folder):
    return write(folder / "a.nii", ARRAY[::-1], sform_code=0, qform_code=0)


def with_an_empty_sform(folder):
    return write(folder / "a.nii", ARRAY[::-1], srow_x=0, srow_y=0, srow_z=0)


def plain_analyze(folder):
    return write(folder / "a.hdr", ARRAY[::-1], kind=nibabel.AnalyzeImage)


def mgh_without_its_flag(folder):
    content = bytearray(write(folder / "a.mgh", ARRAY[::-1], kind=nibabel.MGHImage).read_bytes())
    content[28:30] = b"\0\0"
    (folder / "a.mgh").write_bytes(content)
    return folder / "a.mgh"


@pytest.mark.parametrize("make", [without_codes, with_an_empty_sform, plain_analyze, mgh_without_its_flag])
def test_a_missing_orientation_must_be_stated(tmp_path, make):
    path = make(tmp_path)
    assert_refused(path, "left and right.*no valid orientation.*--orientation LAS")
    assert_reads(path, orientation="las")
    assert_reads(path, ARRAY[::-1], orientation="RAS")
    psr = from_matvec(np.diag([3.0, 1, 2]), [-15, -4, -9])
    assert_reads(path, ARRAY.transpose(2, 0, 1), psr, orientation="PSR")


def test_a_stated_orientation_resolves_opposite_handedness(tmp_path):
    image = nibabel.Nifti1Image(ARRAY, from_matvec(np.eye(3), [5, 6, 7]) @ RAS)
    image.set_qform(LAS, code=1)
    image.to_filename(tmp_path / "a.nii")
    assert_refused(tmp_path / "a.nii", "opposite handedness")
    assert_reads(tmp_path / "a.nii", ARRAY[::-1], orientation="LAS")
    np.testing.assert_allclose(
        apply_affine(read_volume(tmp_path / "a.nii", "RAS")[1], [0, 0, 0]), [1, -3, -8]
    )


def test_a_stored_orientation_overrides_a_stated_one(tmp_path):
    assert_reads(write(tmp_path / "a.nii"), orientation="LAS")


def test_one_valid_form_is_enough(tmp_path):
    assert_reads(write(tmp_path / "a.nii", qform_code=1, srow_x=np.nan))
    assert_reads(write(tmp_path / "a.nii", qform_code=1, quatern_b=2))


SINGLE_FILES = list(itertools.product(["a.nii", "a.nii.gz"], [nibabel.Nifti1Image, nibabel.Nifti2Image]))
NIFTI_FILES = [*SINGLE_FILES, ("a.hdr", nibabel.Nifti1Pair), ("a.hdr.gz", nibabel.Nifti2Pair)]


@pytest.mark.parametrize(("name", "kind"), SINGLE_FILES)
@pytest.mark.parametrize("offset", [0, 348, -352])
def test_an_offset_inside_the_header_means_its_end(tmp_path, name, kind, offset):
    path = write(tmp_path / name, ARRAY[::-1], LAS, kind, vox_offset=offset, scl_slope=2, scl_inter=1)
    assert_reads(path, 2 * ARRAY + 1)


def test_an_offset_that_does_not_locate_the_voxels(tmp_path):
    path = write(tmp_path / "a.nii", vox_offset=0)
    content = path.read_bytes()
    path.write_bytes(content[:-2])
    assert_refused(path, "truncated")
    path.write_bytes(content[:348] + struct.pack("<3i8x", 1, 16, 6) + content[352:])  # With an extension.
    assert_refused(path, "vox_offset is 0, and it has 16 bytes more")
    assert_refused(write(tmp_path / "a.nii", vox_offset=np.nan), "vox_offset is nan")
    for kind in (nibabel.Nifti1Pair, nibabel.AnalyzeImage):
        assert_refused(write(tmp_path / "a.hdr", kind=kind, vox_offset=-4), "vox_offset is -4")


def pixdim(*values):
    return [*values, 1, 1, 1, 1]


@pytest.mark.parametrize(("name", "kind"), NIFTI_FILES)
def test_an_sform_must_agree_with_the_voxel_size(tmp_path, name, kind):
    def stored(affine, code, *sizes):
        return write(tmp_path / name, affine=affine, kind=kind, sform_code=code, pixdim=pixdim(1, *sizes))

    assert_refused(stored(RAS, 1, 1, 2, 2.8), "sform gives voxels of 1 x 2 x 3, but its pixdim .*1 x 2 x 2.8")
    assert_refused(stored(RAS, 4, 1, 1, 1), "sform gives", orientation="RAS")
    assert_refused(stored(np.eye(4), 2, 1, 1, 1.2), "sform gives")
    assert_reads(stored(RAS, 1, 1, 2, 3.01))
    assert_reads(stored(RAS, 1, 0, 0, 0))
    assert_reads(stored(RAS, 4, 0.9, 1.8, 2.5))  # Registered to a template.


def test_an_spm_matrix_must_agree_with_the_voxel_size(tmp_path):
    path = write(tmp_path / "a.hdr", kind=nibabel.Spm99AnalyzeImage, pixdim=pixdim(1, 2, 2, 2))
    assert_refused(path, "SPM matrix gives voxels of 1 x 2 x 3")


@pytest.mark.parametrize(("name", "kind"), NIFTI_FILES)
@pytest.mark.parametrize("qfac", [-2, -0.5, 0, 2])
def test_only_the_sign_of_qfac_counts(tmp_path, name, kind, qfac):
    path = write(tmp_path / name, kind=kind, sform_code=0, qform_code=1, pixdim=pixdim(qfac, 1, 2, 3))
    assert_reads(path, affine=RAS @ np.diag([1, 1, np.sign(qfac) or 1, 1]), reorder=False)


@pytest.mark.parametrize(("name", "kind"), NIFTI_FILES)
@pytest.mark.parametrize("sizes", [(-1, 2, 3), (-1, -2, 3)])
def test_a_negative_voxel_size_invalidates_the_qform(tmp_path, name, kind, sizes):
    fields = {"kind": kind, "qform_code": 1, "pixdim": pixdim(1, *sizes)}
    assert_reads(write(tmp_path / name, ARRAY[::-1], LAS, **fields))  # By its sform.
    path = write(tmp_path / name, ARRAY[::-1], sform_code=0, **fields)
    assert_refused(path, "negative pixdim.*--orientation")
    assert_reads(path, orientation="LAS")


@pytest.mark.parametrize("orientation", ["", "LR", "LRS", "XYZ", "LASI"])
def test_bad_orientations(tmp_path, orientation):
    with pytest.raises(ValueError, match="three letters"):
        read_volume(write(tmp_path / "a.nii"), orientation)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"array": np.stack([ARRAY] * 2, axis=-1)}, "4-D series of 9 x 10 x 11 x 2"),
        ({"array": ARRAY[0]}, "2-D image"),
        ({"array": ARRAY.astype(np.complex64)}, "not real numbers"),
        ({"dim": [3, 30000, 30000, 30000, 1, 1, 1, 1]}, "absurd size"),
        ({"dim": [3, 9, -10, 11, 1, 1, 1, 1]}, "absurd size"),
        ({"dim": [3, 1000, 1000, 1000, 1, 1, 1, 1]}, "truncated: 1000 x 1000 x 1000"),
        ({"datatype": 77}, "damaged"),
        ({"sform_code": 0, "qform_code": 1, "pixdim": 0}, "no valid voxel size"),
    ],
)
def test_bad_headers(tmp_path, options, cause):
    assert_refused(write(tmp_path / "a.nii", **options), cause, orientation="RAS")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nibabel.Nifti1Image),
        ("a.nii.gz", nibabel.Nifti2Image),
        ("a.mgz", nibabel.MGHImage),
        ("a.img", nibabel.Nifti1Pair),
    ],
)
def test_truncated_files(tmp_path, name, kind):
    path = write(tmp_path / name, kind=kind)
    content = path.read_bytes()
    for length in (0, 100, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        assert_refused(path, "truncated")


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    content = bytearray(gzip.compress(write(tmp_path / "a.nii").read_bytes(), compresslevel=0))
    content[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    assert_refused(tmp_path / "a.nii.gz", "CRC check failed")


def test_other_and_missing_files(tmp_path):
    (tmp_path / "a.dcm").write_text("text")
    assert_refused(tmp_path / "a.dcm", "must end in")
    (tmp_path / "a.nii").write_text("text" * 1000)
    assert_refused(tmp_path / "a.nii", "another format")
    path = plain_analyze(tmp_path)
    path.with_suffix(".img").unlink()
    assert_refused(path, "No such file.*a.img")
    with pytest.raises(FileNotFoundError, match=r"b\.nii"):
        read_volume(tmp_path / "b.nii")
