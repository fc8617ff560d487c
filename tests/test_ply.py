import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.recfunctions import repack_fields
from plyfile import PlyData, PlyElement

from gs_syncnoise import InputError, load, save
from tests.scenes import random_splats, same_bits


@pytest.fixture
def file(tmp_path):
    save(random_splats(20), tmp_path / "scene.ply")
    return tmp_path / "scene.ply"


def rewrite(file, names=None, **options):
    rows = PlyData.read(file, mmap=False)["vertex"].data
    PlyData(
        [PlyElement.describe(repack_fields(rows[names(list(rows.dtype.names))] if names else rows), "vertex")],
        **options,
    ).write(file)


@pytest.mark.parametrize("degree", range(4))
def test_a_round_trip_keeps_every_bit(tmp_path, degree):
    splats = random_splats(50, degree)
    splats.logit_opacities[0], splats.log_scales[1], splats.means[2] = torch.inf, -torch.inf, torch.nan
    save(splats, tmp_path / "scene.ply")
    assert same_bits(load(tmp_path / "scene.ply"), splats)


def test_the_row_is_the_inria_trainers(file):
    header, body = file.read_bytes().split(b"end_header\n")
    names = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2"] + [f"f_rest_{index}" for index in range(45)]
    names += ["opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
    start = ["ply", "format binary_little_endian 1.0", "element vertex 20"]
    assert header.decode().splitlines() == start + [f"property float {name}" for name in names]
    rows = np.frombuffer(body, "<f4").reshape(20, 62)
    assert not rows[:, 3:6].any()
    assert np.array_equal(rows[:, 9 + 15 : 9 + 30], random_splats(20).sh_rest[..., 1]), "f_rest goes channel by channel"


@pytest.mark.parametrize(
    "variant",
    [
        {"names": sorted},
        {"names": lambda names: names[:3] + names[6:]},
        {"text": True},
        {"byte_order": ">"},
        {"comments": ["hello"]},
    ],
)
def test_other_layouts_read_the_same(file, variant):
    rewrite(file, **variant)
    assert same_bits(load(file), random_splats(20))


def test_a_loaded_scene_does_not_hang_on_its_file(file):
    splats = load(file)
    file.write_bytes(bytes(file.stat().st_size))
    assert same_bits(splats, random_splats(20))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "No such file"),
        (lambda file: file.write_bytes(b""), "not a splat PLY"),
        (lambda file: file.write_bytes(b"\x89PNG\r\n\x1a\n"), "not a splat PLY"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "cut off"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"vertex 20", b"vertex 2000000000000")), "cut off"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"vertex 20", b"vertex 0")), "no splats"),
        (lambda file: rewrite(file, lambda names: names[:6]), "point cloud"),
        (lambda file: rewrite(file, lambda names: names[:-1]), "lacks rot_3"),
        (lambda file: rewrite(file, lambda names: names[:14] + names[54:]), "5 f_rest"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(file, damage, cause):
    damage(file)
    with pytest.raises(InputError, match=f"scene.ply.*{cause}"):
        load(file)


@given(place=st.integers(0, 500), junk=st.binary(max_size=4), removed=st.integers(0, 30))
def test_a_damaged_header_ends_in_splats_or_in_our_own_error(tmp_path_factory, place, junk, removed):
    file = tmp_path_factory.mktemp("damaged") / "scene.ply"
    save(random_splats(3, 0), file)
    content = file.read_bytes()
    file.write_bytes(content[:place] + junk + content[place + removed :])
    try:
        assert 0 < len(load(file)) <= 3
    except InputError as error:
        assert "scene.ply" in str(error)


def test_saving_replaces_a_file_only_when_told_to(file):
    with pytest.raises(InputError, match="already exists"):
        save(random_splats(3), file)
    assert len(load(file)) == 20
    save(random_splats(3), file, overwrite=True)
    assert len(load(file)) == 3


def test_a_failed_write_leaves_the_old_file_and_no_litter(file, monkeypatch):
    def fill_the_disk(_, path):
        path.write_bytes(b"ply")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(PlyData, "write", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(random_splats(3), file, overwrite=True)
    assert len(load(file)) == 20 and list(file.parent.iterdir()) == [file]


def test_real_files_from_other_tools(data):
    assert len(load(data / "splats/inria-100-rows-trailing-bytes.ply")) == 100
    assert load(data / "splats/dreamgaussian-tower.ply").degree == 0
    with pytest.raises(InputError, match="point cloud"):
        load(data / "captures/bear/sparse_pc.ply")
