"""PLINK's files, and PLINK's own figures."""

import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed, to_bed
from pandas.testing import assert_frame_equal

from skrank.interaction import InteractionFeatures, InteractionSelector
from tests.interaction.oracles import genotypes

X, Y = genotypes(1001, 40, missing=0.02, frequencies=(0.2, 0.5))
NAMES = [f"rs{column}" for column in range(40)]
FRAME = pd.DataFrame(X, columns=NAMES)
CHROMOSOMES, POSITIONS = np.repeat(["1", "2"], 20), np.tile(np.arange(1, 21) * 1000, 2)
SAMPLES = [f"SECRET{row}" for row in range(1001)]


def write(path, phenotypes=Y + 1, **changes):
    properties = {"sid": NAMES, "chromosome": CHROMOSOMES, "bp_position": POSITIONS, "iid": SAMPLES}
    to_bed(path, X, properties={**properties, "pheno": phenotypes, **changes})
    return path


@pytest.fixture
def bed(tmp_path):
    return write(tmp_path / "study.v1.bed")


def test_the_statistics_are_plinks(bed):
    if not (plink := shutil.which("plink1.9")):
        pytest.skip("PLINK 1.9 is not installed")
    prefix = bed.with_suffix("")
    options = ["--fast-epistasis", "boost", "--epi1", "1", "--allow-no-sex", "--memory", "256"]
    command = [plink, "--bfile", prefix, "--out", prefix, *options]
    subprocess.run(command, check=True, capture_output=True)
    theirs = pd.read_csv(f"{prefix}.epi.cc", sep=r"\s+")
    ours = InteractionSelector(1000, main_effects="pair").fit(bed).pairs_
    both = ours.merge(theirs, left_on=["first", "second"], right_on=["SNP1", "SNP2"])
    assert len(both) == 780
    np.testing.assert_allclose(both["statistic"], both["STAT"], atol=2e-3)
    np.testing.assert_array_equal(both["df"], both["DF"])
    np.testing.assert_allclose(both["p_value"], both["P"], rtol=2e-3)


def test_a_file_gives_what_its_array_gives_and_leaves_no_sample_name(bed):
    layout = {"column_groups": CHROMOSOMES, "column_positions": POSITIONS}
    expected = InteractionSelector(9, min_distance=5000, **layout).fit(FRAME, Y)
    for arguments in ([bed], [str(bed), Y], [bed.with_suffix(""), pd.Series(Y, SAMPLES)]):
        found = InteractionSelector(9, min_distance=5000).fit(*arguments)
        assert_frame_equal(found.pairs_, expected.pairs_)
        assert b"SECRET" not in pickle.dumps(found)
    np.testing.assert_array_equal(found.transform(bed), expected.transform(FRAME.where(FRAME >= 0)))
    assert InteractionSelector(min_distance=np.inf).fit(bed).n_pairs_tested_ == 400
    crosses = [InteractionFeatures(3, alpha=None).fit_transform(x, Y) for x in (bed, X)]
    np.testing.assert_allclose(crosses[0][:, -3:], crosses[1][:, -3:], atol=1e-6)


@pytest.mark.parametrize("is_status", [True, False])
def test_samples_without_a_phenotype_are_left_out(tmp_path, is_status):
    y, age = Y + 1 if is_status else np.arange(1001) % 37 / 4, np.arange(1001) % 9
    phenotypes = y.astype(str)
    phenotypes[:3] = "-9", "NA", "0" if is_status else "-9.0"
    found = InteractionSelector().fit(write(tmp_path / "a.bed", phenotypes), covariates=age)
    assert_frame_equal(found.pairs_, InteractionSelector().fit(FRAME[3:], y[3:], age[3:]).pairs_)


def test_spaces_blank_lines_and_windows_endings_change_nothing(bed):
    expected = InteractionSelector().fit(bed).pairs_
    for path in (bed.with_suffix(".bim"), bed.with_suffix(".fam")):
        text = path.read_text().replace("\t", "  ").replace("\n", " \r\n") + "\r\n"
        path.write_bytes(text.encode("utf-8-sig"))
    assert_frame_equal(InteractionSelector().fit(bed).pairs_, expected)


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda data: data[:-10], "truncated"),
        (".bed", lambda data: data + b"0", "does not belong"),
        (".bed", lambda data: b"chr1\t100\t200\n", "does not start as"),
        (".bim", lambda data: data[: data.rindex(b"\n", 0, -1)], "does not belong"),
        (".bim", lambda data: b"CHR SNP CM BP A1 A2\n" + data, "no header"),
        (".bim", lambda data: data.replace(b"rs", b"rs "), "7 fields"),
        (".fam", lambda data: data[:-8], "short line"),
        (".fam", lambda data: b"", "cannot be read"),
    ],
)
def test_damaged_files_are_refused(bed, suffix, damage, message):
    path = bed.with_suffix(suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        InteractionSelector().fit(bed)


def test_what_does_not_match_the_file_is_refused(bed, tmp_path):
    selector = InteractionSelector()
    with pytest.raises(ValueError, match=r"y has 1000 values, but .* has 1001 samples"):
        selector.fit(bed, Y[1:])
    with pytest.raises(ValueError, match="different order"):
        selector.fit(bed, pd.Series(Y, SAMPLES[::-1]))
    with pytest.raises(ValueError, match="no phenotypes"):
        selector.fit(write(tmp_path / "a.bed", np.full(1001, -9)))
    with pytest.raises(FileNotFoundError, match="no file"):
        selector.fit(tmp_path / "absent.bed")
    with pytest.raises(TypeError, match="Pass the path"):
        selector.fit(open_bed(bed), Y)
    with pytest.raises(ValueError, match="variants of fit"):
        selector.fit(bed).transform(write(tmp_path / "a.bed", sid=NAMES[::-1]))
    with pytest.raises(ValueError, match="another allele"):
        selector.transform(write(tmp_path / "a.bed", allele_1=["T"] * 40))
