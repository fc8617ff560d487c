"""The compact formats, against round trips, an independent reader and writer, and damage."""

import gzip
import json
import os
import struct
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree

from gs_syncnoise import InputError, convert, load, save
from gs_syncnoise.formats.names import WRITTEN
from gs_syncnoise.formats.splats.packing import unit_rotations
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.splats import Splats
from tests.scenes import Move, orbit, psnr, random_splats, same_bits

# The largest error, for random_splats, in position, rotation, log scale, opacity, colour and harmonics.
STEPS = {
    ".ply": (1e-6,) * 6,
    ".compressed.ply": (2e-3, 3e-3, 2e-3, 2e-3, 3e-3, 1 / 63),
    ".splat": (1e-6, 0.012, 1e-5, 2e-3, 2e-3, None),
    ".spz": (2**-13 + 1e-6, 3e-3, 1 / 31, 2e-3, 4e-3, 1 / 255),
}


def assert_close(found, wanted, steps):
    """Whatever the order of the rows and the sign of each quaternion."""
    assert len(found) == len(wanted)
    found = found[torch.from_numpy(KDTree(found.means).query(wanted.means)[1])]
    turns, wanted_turns = unit_rotations(found), unit_rotations(wanted)
    pairs = [
        (found.means, wanted.means),
        (turns * (turns * wanted_turns).sum(1, keepdim=True).sign(), wanted_turns),
        (found.log_scales, wanted.log_scales),
        (found.opacities, wanted.opacities),
        (found.colours.clamp(0, 1), wanted.colours.clamp(0, 1)),
        (found.sh_rest, wanted.sh_rest),
    ]
    for (ours, theirs), step in zip(pairs, steps, strict=True):
        if step is not None:
            torch.testing.assert_close(ours, theirs, atol=step, rtol=0)


@pytest.fixture(scope="module")
def splat_transform():
    program = Path(__file__).parents[1] / ".venv/node_modules/.bin/splat-transform"
    if not program.exists():
        assert not os.environ.get("CI"), "CI must check against splat-transform"
        pytest.skip("needs npm's @playcanvas/splat-transform, which `make test` installs")
    return lambda *arguments: subprocess.run([program, *arguments], check=True, capture_output=True, text=True)


def as_read_by(splat_transform, file, folder):
    splat_transform("-w", file, folder / "read.csv")
    table = np.genfromtxt(folder / "read.csv", delimiter=",", names=True, ndmin=1)

    def columns(prefix, count):
        return (
            torch.tensor(np.array([table[f"{prefix}_{index}"] for index in range(count)]))
            .float()
            .view(count, len(table))
            .T
        )

    bands = sum(name.startswith("f_rest") for name in table.dtype.names) // 3
    means, logits = (
        torch.tensor(np.stack([table[axis] for axis in "xyz"], 1)).float(),
        torch.tensor(table["opacity"].copy()).float(),
    )
    rest = columns("f_rest", 3 * bands).reshape(len(table), 3, bands).mT
    return Splats(means, columns("rot", 4), columns("scale", 3), logits, columns("f_dc", 3), rest)


@given(ending=st.sampled_from(WRITTEN), count=st.integers(1, 600), degree=st.integers(0, 3), tag=st.booleans())
def test_a_round_trip_stays_within_the_formats_step(tmp_path_factory, ending, count, degree, tag):
    file, splats = tmp_path_factory.mktemp("trip") / f"é 場{ending}", random_splats(count, degree, count)
    save(replace(splats, antialiased=tag), file)
    assert_close(found := load(file), splats, STEPS[ending])
    assert found.antialiased == (tag and ending != ".splat")


@pytest.mark.parametrize("ending", WRITTEN)
def test_splat_transform_reads_what_we_write(splat_transform, tmp_path, ending):
    splats = replace(random_splats(700), antialiased=True)
    save(splats, tmp_path / f"ours{ending}")
    assert_close(as_read_by(splat_transform, tmp_path / f"ours{ending}", tmp_path), splats, STEPS[ending])
    info = splat_transform(tmp_path / f"ours{ending}", "--info", "null")
    assert ("model: antialiased" in info.stdout + info.stderr) == (ending != ".splat")


@pytest.mark.parametrize(
    "output",
    [
        "a.compressed.ply",
        "--spz-version 3 a.spz",
        "--spz-version 4 a.spz",
        "--sog-version 2 a.sog",
        "--sog-version 3 meta.json",
    ],
)
def test_we_read_what_splat_transform_writes(splat_transform, tmp_path, output):
    *flags, name = output.split()
    save(replace(random_splats(300, 1), antialiased=True), tmp_path / "source.ply")
    splat_transform("-g", "cpu", *flags, tmp_path / "source.ply", tmp_path / name)
    ours = load(tmp_path if name == "meta.json" else tmp_path / name)
    assert_close(ours, as_read_by(splat_transform, tmp_path / name, tmp_path), (1e-5,) * 6)
    assert ours.antialiased and ours.degree == 1


def test_real_files_read_as_splat_transform_reads_them(splat_transform, data, tmp_path):
    for name in (
        "guitar.compressed.ply",
        "monkey.sog",
        "playbot-sog/meta.json",
        "robot-head.spz",
        "three-splats.splat",
    ):
        splat_transform("-w", data / "splats" / name, tmp_path / "read.ply")
        ours, theirs = (
            render(load(file), orbit(2, 64, distance=4)).rgb for file in (data / "splats" / name, tmp_path / "read.ply")
        )
        assert ours.any() and psnr(ours, theirs) > 50, name


def test_every_real_file_converts(data, tmp_path):
    sources = [path for path in (data / "splats").iterdir() if path.suffix != ".json"]
    assert len(sources) >= 10
    for source in sources:
        for ending in WRITTEN:
            assert convert.main([str(source), str(tmp_path / f"out{ending}"), "--overwrite", "--quiet"]) == 0
            assert len(load(tmp_path / f"out{ending}")) == len(load(source))
        assert same_bits(load(tmp_path / "out.ply"), load(source))


def spz_bytes(version, count, body, degree=0):
    return gzip.compress(struct.pack("<4sIIBBBB", b"NGSP", version, count, degree, 12, 0, 0) + body)


def test_spz_1_has_half_precision_positions(tmp_path):
    rest = bytes([255, 166, 128, 89, 160, 144, 0, 255, 127, 127])
    (tmp_path / "old.spz").write_bytes(spz_bytes(1, 1, np.array([1.5, -2, 300], "<f2").tobytes() + rest))
    splats = load(tmp_path / "old.spz")
    assert splats.means.tolist() == [[1.5, -2, 300]] and splats.log_scales.tolist() == [[0, -1, -10]]
    assert splats.opacities.item() == 1 and splats.wxyz[0].tolist() == pytest.approx([0, 1, 0, 0], abs=0.01)


def write_sog(folder, **changes):
    """Version 1, with one splat."""
    texels = {
        "l": (255, 0, 0, 255),
        "u": (255, 0, 128, 255),
        "q": (128, 128, 128, 254),
        "s": (0, 51, 255, 255),
        "c": (255, 0, 51, 204),
    }
    for name, texel in texels.items():
        Image.new("RGBA", (2, 2), texel).save(folder / f"{name}.webp", lossless=True, exact=True)
    meta = {
        "means": {"shape": [1, 3], "mins": [-1] * 3, "maxs": [1] * 3, "files": ["l.webp", "u.webp"]},
        "quats": {"files": ["q.webp"]},
        "scales": {"mins": [-5] * 3, "maxs": [0] * 3, "files": ["s.webp"]},
        "sh0": {"mins": [0, 0, 0, -4], "maxs": [1, 1, 1, 6], "files": ["c.webp"]},
    }
    (folder / "meta.json").write_text(json.dumps(meta | changes), "utf-8-sig")


def test_sog_1_has_ranges_for_codebooks(tmp_path):
    write_sog(tmp_path)
    values = torch.cat([field.flatten() for field in load(tmp_path).tensors().values()]).tolist()
    assert values == pytest.approx([np.e - 1, 1 - np.e, 0, 0, 0, 1, 0, -5, -4, 0, 4, 1, 0, 0.2], abs=0.005)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 4}, "SOG version 4"),
        ({"version": 2, "count": 10**9}, "the limit is 80,000,000"),
        ({"version": 2, "count": 5}, "l.webp is 2 x 2"),
        ({"quats": {"files": ["../q.webp"]}}, "outside its folder"),
        ({"quats": {"files": ["gone.webp"]}}, "gone.webp cannot be read"),
    ],
)
def test_a_bad_sog_is_named_with_the_cause(tmp_path, changes, cause):
    write_sog(tmp_path, **changes)
    with pytest.raises(InputError, match=cause):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.spz", spz_bytes(3, 4 * 10**9, b""), "the limit is"),
        ("a.spz", spz_bytes(3, 70_000_000, bytes(1000), 3), "does not unpack to"),
        ("a.spz", spz_bytes(9, 1, b""), "SPZ version 9"),
        ("a.ply.gz", gzip.compress(b"ply\nformat ascii 1.0\n"), "Unpack it first"),
        ("a.splat", bytes(33), "not a multiple of 32"),
        ("a.splat", b"<html>Not found.</html>".ljust(64), "another format"),
        ("a.json", b"[]", "not the meta.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_claims_are_checked_before_anything_is_unpacked(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load(tmp_path / name)


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    write_sog(folder)
    with zipfile.ZipFile(folder / "scene.sog", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in [folder / "meta.json", *folder.glob("*.webp")]:
            archive.write(file, file.name)
    for ending in WRITTEN:
        save(random_splats(5, 1), folder / f"scene{ending}")
    return folder


@pytest.mark.parametrize("ending", [*WRITTEN, ".sog"])
@given(share=st.floats(0, 1), junk=st.binary(max_size=4), removed=st.sampled_from([0, 1, 4, 40, 10**6]))
def test_a_damaged_file_ends_in_splats_or_in_our_own_error(whole_files, ending, share, junk, removed):
    content, file = (whole_files / f"scene{ending}").read_bytes(), whole_files / f"damaged{ending}"
    place = int(share * len(content))
    file.write_bytes(content[:place] + junk + content[place + removed :])
    try:
        assert 0 < len(load(file)) <= 5
    except InputError as error:
        assert file.name in str(error)


@pytest.mark.parametrize("ending", WRITTEN[:1] + WRITTEN[2:])
def test_odd_rows_do_not_poison_their_neighbours(tmp_path, ending, capsys):
    good, odd = random_splats(100), random_splats(5, seed=1)
    odd.means[0], odd.sh_dc[1, 0], odd.log_scales[2, 1] = torch.nan, torch.inf, torch.nan
    odd.logit_opacities[3], odd.log_scales[4, 0], odd.wxyz[4] = torch.inf, -torch.inf, 0
    save(Splats.join(odd, good), tmp_path / "source.ply")
    assert convert.main([str(tmp_path / "source.ply"), str(tmp_path / f"out{ending}")]) == 0
    assert "leaves out 3 splats" in capsys.readouterr().err
    found = load(tmp_path / f"out{ending}")
    assert found.drawable().all() and found.opacities.max() == 1 and found.log_scales.min() <= -10
    rows = torch.from_numpy(KDTree(found.means).query(good.means)[1])
    assert_close(found[rows], good, (*STEPS[ending][:2], 1 / 31, *STEPS[ending][3:]))


@pytest.mark.parametrize("scale", [0.01, 5000])
def test_spz_fits_its_bits_to_the_scene(tmp_path, scale):
    splats, move = random_splats(50), Move(0)
    move.scale, move.shift = scale, torch.zeros(3)
    splats = replace(move.splats(splats), log_scales=splats.log_scales + np.log(min(scale, 100)))
    save(splats, tmp_path / "a.spz")
    assert (load(tmp_path / "a.spz").means - splats.means).abs().max() < 0.05 * splats.scales.amax(1).median()
    with pytest.raises(InputError, match="cannot hold this scene"):
        save(replace(splats, log_scales=splats.log_scales - 15), tmp_path / "b.spz")


def test_convert_says_what_is_lost_and_spares_its_input(tmp_path, capsys):
    save(replace(random_splats(9), antialiased=True), source := tmp_path / "a.ply")
    assert convert.main([str(source), str(tmp_path / "a.SPLAT")]) == 0
    output = capsys.readouterr()
    assert "drops view-dependent colour; drops the antialiasing tag" in output.err and output.out.endswith("a.SPLAT\n")
    for out, cause in (("a.SPLAT", "already exists"), ("a.ply", "is an input"), ("a.sog", "written as")):
        assert convert.main([str(source), str(tmp_path / out), *["--overwrite"] * (out == "a.ply")]) == 2
        assert cause in capsys.readouterr().err
