import os
import sys
from pathlib import Path

import pytest

from lexjax._io.folders import scan_folder
from lexjax.pretrained import read_folder


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(root):
    files, labels, skipped = scan_folder(root)
    return dict(zip((file.name for file in files), labels, strict=True)), {
        path.relative_to(root).as_posix(): reason for path, reason in skipped.items()
    }


def test_folders_are_labels_and_inner_folders_partial_ones(tmp_path):
    make(tmp_path, "car/007/4.Jpeg", "animal/pet/cat/1.JPG", "animal/2.png", "3.webp")
    (tmp_path / "empty").mkdir()
    labels, skipped = found(tmp_path)
    assert list(labels.items()) == [
        ("3.webp", ()),
        ("2.png", ("animal",)),
        ("1.JPG", ("animal", "pet", "cat")),
        ("4.Jpeg", ("car", "007")),
    ]
    assert not skipped


def test_accents_are_one_name_however_they_are_stored(tmp_path):
    make(tmp_path, "caf\u00e9/1.jpg", "cafe\u0301/2.jpg", "猫/3.jpg", " a.png /4.jpg")
    names = {"1.jpg": ("café",), "2.jpg": ("café",), "3.jpg": ("猫",), "4.jpg": ("a.png",)}
    assert found(tmp_path) == (names, {})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_in_windows_1252(tmp_path):
    assert found(make(tmp_path, os.fsdecode(b"caf\xe9/1.jpg"))) == ({"1.jpg": ("café",)}, {})


def test_litter_is_ignored_and_everything_else_accounted_for(tmp_path):
    litter = [".DS_Store", "cat/Thumbs.db", "cat/._1.jpg", "__MACOSX/cat/1.jpg"]
    make(tmp_path, "cat/1.jpg", "cat/notes.txt", "cat/.2.jpg", ".git/3.png", *litter)
    skipped = {".git": "hidden", "cat/.2.jpg": "hidden", "cat/notes.txt": "not named as an image"}
    assert found(tmp_path) == ({"1.jpg": ("cat",)}, skipped)
    with pytest.warns(UserWarning, match=r"Passed over 3: .*notes\.txt \(not named"):
        assert read_folder(str(tmp_path)) == ([tmp_path / "cat/1.jpg"], [("cat",)])


def test_links_are_followed_but_never_in_a_loop(tmp_path):
    make(tmp_path, "photos/zoo/cat/1.jpg", "elsewhere/2.jpg", "private/3.jpg")
    root = tmp_path / "photos"
    loops = {"zoo/cat/back": root, "zoo/up": tmp_path, "alias": root / "zoo/cat", "self": "self"}
    links = {"dog": tmp_path / "elsewhere", "zoo/gone.jpg": "nowhere", "zoo/4.jpg": "cat/1.jpg"}
    for name, target in (loops | links).items():
        (root / name).symlink_to(target)
    labels, skipped = found(root)
    # The broken link stays, to be reported as an image that cannot be read.
    assert labels == {
        "1.jpg": ("zoo", "cat"),
        "2.jpg": ("dog",),
        "4.jpg": ("zoo",),
        "gone.jpg": ("zoo",),
    }
    assert set(skipped) == set(loops)


def test_a_folder_that_cannot_be_opened_is_named(tmp_path, monkeypatch):
    def iterdir(folder, original=Path.iterdir):
        if folder.name == "dog":
            raise PermissionError(13, "Permission denied")
        return original(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert found(make(tmp_path, "cat/1.jpg", "dog/2.jpg"))[1] == {"dog": "Permission denied"}


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "does not exist"), ("cat/a.txt", "is not a folder"), ("cat", "holds no images")],
)
def test_what_is_no_folder_of_images(name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_folder(make(tmp_path, "cat/a.txt") / name)
