"""Pretrained trunks, with a tiny local preset in place of a download."""

import json
import sys

import cpp_loader
import numpy as np
import pytest
from pictures import noise, write

import tfgalve
from tfgalve.classifiers import pretrained
from tfgalve.data.images import store
from tfgalve.data.sources.reading import read_dataset


def test_photos_without_the_extra_get_both_ways_out(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(
        tfgalve.BadInput, match=r"dinov2.*halted.*tfgalve\[pretrained\].*--classifier bnn"
    ):
        tfgalve.fit((noise(110, 66, 66, 3), [0, 1] * 55), tmp_path, max_error=0.3)


def test_a_transformer_gets_its_own_preprocessing_and_other_families_are_named(tmp_path):
    pytest.importorskip("keras_hub")
    (tmp_path / "config.json").write_text('{"model_type": "vit", "image_size": 384}')
    stated = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    assert pretrained._expected_pixels(str(tmp_path)) == (384, [2 / 255] * 3, [-1.0] * 3)
    for key, family in (("model_type", "resnet"), ("architecture", "convnext_tiny")):
        (tmp_path / "config.json").write_text(json.dumps({key: family}))
        with pytest.raises(tfgalve.BadInput, match=f"of the family {family}, .*timm's resnet"):
            pretrained.load_backbone(str(tmp_path))


def test_family_without_a_converter_in_the_installed_keras_hub_asks_for_an_upgrade(
    tmp_path, monkeypatch
):
    keras_hub = pytest.importorskip("keras_hub")
    monkeypatch.setattr(pretrained, "TIMM", ("unreleased",))
    (tmp_path / "config.json").write_text('{"architecture": "unreleased_b0"}')
    with pytest.raises(
        tfgalve.BadInput, match=f"than {keras_hub.__version__}.*--upgrade keras-hub"
    ):
        pretrained.load_backbone(str(tmp_path))


@pytest.mark.slow
def test_photos_go_through_a_trunk_once_and_the_export_takes_bytes(tmp_path):
    keras_hub = pytest.importorskip("keras_hub")
    backbone = keras_hub.models.ViTBackbone((224, 224, 3), 56, 1, 2, 32, 32)
    backbone.save_to_preset(tmp_path / "preset")
    keras_hub.layers.ImageConverter(scale=1 / 255).save_to_preset(tmp_path / "preset")
    for row, grain in enumerate(noise(130, 9, 12, 3) // 3):
        grain[..., row % 2] += 150
        photo = grain.repeat(20, 0).repeat(20, 1)
        write(tmp_path / "photos" / ("red", "green")[row % 2] / f"{row}.jpg", photo, "JPEG")

    options = {"max_error": 0.2, "steps": 30, "expansion": 4, "gate": True}
    tfgalve.fit(tmp_path / "photos", tmp_path / "run", classifier=tmp_path / "preset", **options)
    model, paths = tfgalve.load(tmp_path / "run"), sorted(tmp_path.glob("photos/*/1?.jpg"))
    assert model.run.networks.reliability.network.input_shape == (None, 32 + 1 + 2)
    assert model.certificate.coverage > 0.8
    requests = [("serving_default", [path.read_bytes() for path in paths])]
    (reply,) = cpp_loader.call(tmp_path / "run/saved_model/1", requests)
    np.testing.assert_array_equal(reply["label"], model.predict(paths).label)
    assert tfgalve.evaluate(model, tmp_path / "photos")["errors"] == 0


def test_data_too_large_for_memory_is_kept_on_disk(monkeypatch):
    monkeypatch.setattr(store, "LARGEST_IN_MEMORY", 1000)
    part = read_dataset((noise(50, 8, 8, 1), np.arange(50) % 2)).parts["train"]
    assert isinstance(part[10:20].store, store.OnDisk)
    np.testing.assert_array_equal(part[10:20].images, noise(50, 8, 8, 1)[10:20])
