"""What all formats share: names, gzip and the limits on unpacking."""

import gzip
import io
import zipfile

import numpy as np
import pytest
import scipy.io

import karush


def content(suffix):
    """A file of this format that minimizes x subject to x >= 2."""
    file = io.BytesIO()
    if suffix == ".npz":
        np.savez(file, q=[1.0], lb=[2.0])
    elif suffix == ".mat":
        scipy.io.savemat(file, {"P": 0, "q": 1, "r": 0, "A": 1, "l": 2, "u": 1e20})
    else:
        file.write(b"ROWS\n N c\nCOLUMNS\n x c 1\nBOUNDS\n LO b x 2\nENDATA\n")
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".mps", ".qps", ".mat", ".npz"])
def test_gzip_is_known_by_its_content_and_checked(tmp_path, suffix):
    plain, packed = content(suffix), gzip.compress(content(suffix))
    for path in (tmp_path / f"a{suffix}.gz", tmp_path / f"a{suffix.upper()}"):
        for data in (plain, packed):
            path.write_bytes(data)
            assert karush.read(path).solve().value == pytest.approx(2)
    for damaged in (packed[:-1], packed[:30], packed[:-8] + bytes(8)):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged or cut short"):
            karush.read(path)


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"must end in one of \.mps"):
        karush.read(tmp_path / "model.txt")


def test_a_gzip_bomb_is_refused(tmp_path):
    (tmp_path / "bomb.mps.gz").write_bytes(1000 * gzip.compress(b"\n" * (1 << 20)))
    with pytest.raises(ValueError, match="unpacks to more than"):
        karush.read(tmp_path / "bomb.mps.gz")


def test_a_zip_member_that_claims_gigabytes_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("q.npy", b"")
        archive.getinfo("q.npy").file_size = 3 << 30
    with pytest.raises(ValueError, match="unpacks to more than"):
        karush.read(tmp_path / "bomb.npz")
