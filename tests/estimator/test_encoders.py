import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lexjax import LexClassifier
from lexjax.pretrained import DEFAULT_IMAGE_ENCODER
from tests.estimator.shop import LEAVES, catalogue, quick
from tests.pretrained import tiny

COLOURS = [(250, 0, 0), (250, 250, 0), (0, 0, 250), (0, 250, 250)]


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    tiny.go_offline(monkeypatch, tmp_path)


@pytest.fixture
def photos(tmp_path):
    rng, files = np.random.default_rng(0), []
    for i in range(24):
        pixels = np.abs(np.array(COLOURS[i % 4]) - rng.integers(40, size=(20, 20, 3)))
        files.append(str(tmp_path / f"{i}.PNG"))
        Image.fromarray(pixels.astype(np.uint8)).save(files[-1])
    return files, [LEAVES[i % 4] for i in range(24)]


def test_images_as_paths_pictures_and_pixels_with_the_default_encoder(photos):
    tiny.pose_as(DEFAULT_IMAGE_ENCODER, tiny.IMAGE)
    files, y = photos
    model = quick(image_size=28).fit(files[:16], y[:16])
    assert model.score(files[16:], y[16:]) == 1
    pictures = [Image.open(file).copy() for file in files]
    for same in (pictures, np.stack(pictures), pd.DataFrame({"photo": files})):
        np.testing.assert_allclose(model.predict_proba(same), model.predict_proba(files), atol=1e-5)


def test_check_knows_a_picture_under_another_name(tmp_path):
    pixels = np.random.default_rng(0).integers(255, size=(80, 3, 3, 3), dtype=np.uint8)
    files = [tmp_path / f"{i}.png" for i in range(161)]
    for i, file in enumerate(files):
        Image.fromarray(pixels[i % 80]).resize((32, 32)).save(file)
    y = [*LEAVES[:4] * 40, LEAVES[3]]  # Nothing in a picture tells its label, but its copy would.
    found = LexClassifier(encoder=tiny.IMAGE, random_state=0).check(files, y)
    assert found.conflicts["row"].tolist() == [0, 80, 160]
    assert np.mean(found.probabilities.argmax(axis=1) == found.taxonomy.encode(y)[:, -1]) < 0.4


def test_an_unreadable_image_is_named_and_gets_no_answer(photos, tmp_path):
    files, y = photos
    (tmp_path / "3.PNG").write_text("not a picture")
    with pytest.warns(
        UserWarning, match=r"1 of 24 images cannot be read, and are left out.*3\.PNG"
    ):
        model = quick(encoder=tiny.IMAGE).fit(files, y)
    with pytest.warns(UserWarning, match=r"2 of 3 images .* get no answer.*3\.PNG.*row 2"):
        answers = model.predict([*files[2:4], None])
    assert answers.tolist() == [["car", "door"], ["", ""], ["", ""]]
    with pytest.warns(UserWarning, match="get no answer"):
        assert np.isnan(model.predict_proba(files[3:4])).all()


def test_texts_and_images_together_where_a_photo_may_be_missing(photos):
    files, y = photos
    x = pd.DataFrame(
        {"photo": [None, *files[1:]], "name": [f"{path[1]} {i}" for i, path in enumerate(y)]}
    )
    model = quick(encoder=[tiny.TEXT, tiny.IMAGE]).fit(x, y)
    assert model.column_kinds_ == {"photo": "image", "name": "text"}
    assert model.score(x, y) == 1


def test_the_model_file_takes_its_own_encoder_wherever_it_is_and_no_other(tmp_path):
    x, y = catalogue()
    shutil.copytree(tiny.TEXT, tmp_path / "encoder")
    model = quick(encoder=tmp_path / "encoder").fit(x["title"], y)
    model.save(tmp_path / "model")
    loaded, p = LexClassifier.load(tmp_path / "model"), model.predict_proba(x)
    np.testing.assert_array_equal(loaded.predict_proba(x), p)
    (tmp_path / "encoder").rename(tmp_path / "moved")
    np.testing.assert_array_equal(loaded.set_params(encoder=tmp_path / "moved").predict_proba(x), p)
    for other, message in ((tiny.OTHER_TEXT, "the encoder"), (tiny.IMAGE, "no encoder of images")):
        with pytest.raises(ValueError, match=f"was fitted with {message}"):
            loaded.set_params(encoder=other).predict(x)


def test_an_encoder_with_nothing_to_encode_and_images_that_are_not_there():
    x, y = catalogue()
    with pytest.raises(ValueError, match="takes images, but no column holds any"):
        quick(encoder=tiny.IMAGE).fit(x, y)
    with pytest.warns(UserWarning, match="'photo' names images, but they were not found"):
        model = quick(epochs=1).fit(x.assign(photo=[f"{i}.jpg" for i in range(200)]), y)
    assert model.column_kinds_["photo"] == "ignore"


def test_a_string_is_opened_only_inside_a_root(photos, tmp_path, tmp_path_factory, monkeypatch):
    files, y = photos
    model = quick(encoder=tiny.IMAGE).fit(files, y)
    private = shutil.copy(files[0], elsewhere := tmp_path_factory.mktemp("private"))
    (tmp_path / "link.png").symlink_to(private)
    monkeypatch.chdir(tmp_path)
    outside = [private, f"../{elsewhere.name}/0.PNG", "link.png", str(elsewhere / "absent.png")]
    for path in outside:
        with pytest.raises(ValueError, match=r"Row 1 names .* outside .*`image_root`"):
            model.predict([files[0], path])
    assert model.predict([elsewhere / "0.PNG"]).tolist() == [list(y[0])]

    model.save(tmp_path / "m")
    loaded = LexClassifier.load(tmp_path / "m")
    assert loaded.predict(["0.PNG"]).tolist() == [list(y[0])]
    monkeypatch.chdir(tmp_path.root)
    with pytest.raises(ValueError, match="outside"):
        loaded.predict(files[:1])
    monkeypatch.chdir(tmp_path)
    assert loaded.set_params(image_root=elsewhere).predict([private]).tolist() == [list(y[0])]
    with pytest.raises(ValueError, match="outside"):
        loaded.predict(["0.PNG"])


def test_copies_of_a_picture_are_known_by_what_they_show(photos, tmp_path):
    files, y = photos
    copies = [shutil.copy(file, tmp_path / f"copy of {i}.png") for i, file in enumerate(files)]
    with pytest.raises(ValueError, match="were in the training data"):
        quick(encoder=tiny.IMAGE).fit(files, y).calibrate(copies, y)
