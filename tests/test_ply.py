from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.recfunctions import append_fields, rename_fields, repack_fields
from plyfile import PlyData, PlyElement

from gs_syncnoise import InputError, convert, load, save
from gs_syncnoise.raster.render import render
from tests.scenes import orbit, random_splats, same_bits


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


def rows_of(file):
    return PlyData.read(file, mmap=False)["vertex"].data


def write_rows(file, rows, **options):
    PlyData([PlyElement.describe(repack_fields(rows), "vertex")], **options).write(file)


@pytest.mark.parametrize("text", [False, True])
def test_doubles_crlf_and_foreign_comments_read_the_same(file, text):
    rows = rows_of(file)
    write_rows(file, rows.astype([(name, "f8") for name in rows.dtype.names]), text=text)
    header, body = file.read_bytes().split(b"end_header\n")
    header = header.replace(b"element", "comment Größe 場\nobj_info x\nelement".encode()) + b"end_header\n"
    file.write_bytes(header.replace(b"\n", b"\r\n") + (body.replace(b"\n", b" \r\n") + b"\r\n" if text else body))
    assert same_bits(load(file), random_splats(20))


@pytest.mark.parametrize(
    ("comments", "antialiased"),
    [
        (["postshot.anti_aliasing=1"], True),
        (["postshot.anti_aliasing=0"], False),
        (["splatrendermode: MIP"], True),
        (["SplatRenderMode: mip", "SplatRenderMode: default"], False),
        (["antialiased 1"], True),
    ],
)
def test_the_antialiasing_tag_and_other_comments_are_kept(file, comments, antialiased):
    rewrite(file, comments=[*comments, "Vertical Axis: z"])
    save(load(file), file, overwrite=True)
    tags = [
        b"element vertex 20",
        b"comment Vertical Axis: z",
        b"comment SplatRenderMode: mip" if antialiased else b"property float x",
    ]
    assert load(file).antialiased == antialiased and file.read_bytes().splitlines()[2:5] == tags


def test_an_antialiased_splat_under_a_pixel_is_drawn_with_its_own_area():
    camera = orbit(1, 33)
    speck = replace(random_splats(1, 0), means=torch.tensor([[0, -0.6, 0]]), logit_opacities=torch.zeros(1))
    speck.log_scales[:] = (0.3 * camera.project(speck.means)[1] / camera.intrinsics[0, 0]).log()
    classic, tagged = (float(render(replace(speck, antialiased=tag), camera).alpha.sum()) for tag in (False, True))
    assert tagged == pytest.approx(0.5 * 2 * torch.pi * 0.09, rel=0.05) and classic > 4 * tagged


def test_unknown_properties_and_normals_keep_their_bits_until_dropped(file, capsys):
    plain = file.read_bytes()
    rows = append_fields(
        rows_of(file), ["label", "time"], [np.arange(20, dtype="u1"), np.arange(20) / 7], usemask=False
    )
    rows["ny"] = np.arange(20)
    write_rows(file, rows, byte_order=">")
    assert convert.main([str(file), str(out := file.with_name("out.ply"))]) == 0
    assert rows_of(out).tobytes() == rows.tobytes() and "--drop-extras" in capsys.readouterr().err
    assert load(out)[torch.tensor([7, 3])].extras["label"].tolist() == [7, 3]
    assert convert.main([str(file), str(out), "--drop-extras", "--overwrite"]) == 0 and out.read_bytes() == plain


def test_other_trainers_variants(file):
    rows, splats = rows_of(file), random_splats(20)
    rewrite(file, lambda names: [name for name in names if name != "scale_2"])
    assert load(file).scales[:, 2].tolist() == pytest.approx([1e-6] * 20), "2DGS"

    write_rows(file, append_fields(rows, "filter_3D", np.full(20, 0.1, "f4"), usemask=False))
    smoothed = load(file)
    torch.testing.assert_close(smoothed.scales, (splats.scales.square() + 0.01).sqrt())
    torch.testing.assert_close(smoothed.opacities, splats.opacities * (splats.scales / smoothed.scales).prod(1))
    assert smoothed.antialiased and smoothed.extras is None

    bare = rows[[name for name in rows.dtype.names if not name.startswith("f_")]]
    coloured = append_fields(
        bare, ["red", "green", "blue"], [np.full(20, value, "u1") for value in (255, 51, 0)], usemask=False
    )
    write_rows(file, rename_fields(coloured, {"opacity": "opacity_linear"}))
    assert load(file).colours[0].tolist() == pytest.approx([1, 0.2, 0], abs=1e-6)
    torch.testing.assert_close(load(file).opacities, splats.logit_opacities.clamp(0, 1))


def test_degree_4_is_read_as_degree_3(file, capsys):
    rest = torch.cat([random_splats(20).sh_rest, torch.ones(20, 9, 3)], 1).mT.flatten(1).T.numpy()
    rows = rows_of(file)
    bare = rows[[name for name in rows.dtype.names if "rest" not in name]]
    write_rows(file, append_fields(bare, [f"f_rest_{index}" for index in range(72)], list(rest), usemask=False))
    assert same_bits(load(file), random_splats(20)) and "degree 4" in capsys.readouterr().err


def test_lookalikes_are_refused_by_name_with_the_file_that_was_meant(file):
    for step in (7000, 30000):
        save(random_splats(1), file.parent / f"point_cloud/iteration_{step}/point_cloud.ply")
    write_rows(cloud := file.with_name("input.ply"), rows_of(file)[["x", "y", "z"]])
    for given_instead in (cloud, file.parent):
        with pytest.raises(InputError, match=r"(a point cloud|a folder).*meant .*iteration_30000"):
            load(given_instead)
    write_rows(file, rename_fields(rows_of(file), {"f_dc_0": "f_anchor_feat_0"}))
    with pytest.raises(InputError, match="Scaffold-GS"):
        load(file)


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
        (lambda file: [rewrite(file, text=True), file.write_bytes(file.read_bytes()[:-2000])], "cut off"),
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
    def fill_the_disk(_, opened):
        opened.write(b"ply")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("gs_syncnoise.formats.splats.ply.write", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(random_splats(3), file, overwrite=True)
    assert len(load(file)) == 20 and list(file.parent.iterdir()) == [file]


def test_real_files_from_other_tools(data):
    assert len(load(data / "splats/inria-100-rows-trailing-bytes.ply")) == 100
    assert load(data / "splats/dreamgaussian-tower.ply").degree == 0
    with pytest.raises(InputError, match="point cloud"):
        load(data / "captures/bear/sparse_pc.ply")
