"""An engineer's own network and loader, from the first batch to the exported graph."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large, fcn_resnet50

import segacil_ext as sx
from tests import folders
from tests.support import python, same, sums

NAMES = ["background", "car", "tree"]


def samples(seeds=range(4), bands=3, scale=None, dtype=torch.float32):
    """Beyond three bands, only the last two tell the classes apart."""
    for seed in seeds:
        image, truth = map(torch.from_numpy, folders.scene(seed, NAMES))
        image = image.movedim(-1, 0)
        planes = (
            image[:bands]
            if bands <= 3
            else torch.cat([image[2:] * 0 + 9] * (bands - 2) + [image[:2]])
        )
        planes = planes if scale is None else (planes * float(scale)).to(dtype)
        yield {"image": planes, "mask": truth[None].long(), "name": str(seed)}


def loader(*arguments, **options):
    return DataLoader(list(samples(*arguments, **options)), batch_size=3)


def graph_of(path):
    session = onnxruntime.InferenceSession(path)
    return lambda image: torch.from_numpy(session.run(["mask"], {"image": image.numpy()})[0])


@pytest.mark.parametrize(
    ("make", "size"), [(deeplabv3_mobilenet_v3_large, 256), (fcn_resnet50, 512)]
)
def test_torchvisions_networks_give_the_channels_before_their_last_layer(make, size, tmp_path):
    network, seen = make(weights_backbone=None), []
    model = sx.Segmenter(network, sx.AnalyticHead(size, 64), NAMES)
    sx.fit_step(model, loader([0]))
    assert network.training
    model.save(tmp_path / "model")
    loaded = sx.Segmenter.load(tmp_path / "model", encoder=make(weights_backbone=None))
    image = torch.rand(1, 3, 48, 64)
    assert loaded(image).equal(model(image))

    network.classifier[-1].register_forward_pre_hook(lambda _, given: seen.extend(given))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    network.eval()((image - mean) / std)
    assert model.encoder(image).equal(seen[0])
    with pytest.raises(ValueError, match="normalises them itself"):
        model((image - mean) / std)


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize(
    "wrap",
    [
        torch.jit.script,
        lambda own: torch.jit.trace(own, torch.rand(1, 3, 48, 64)),
        lambda own: torch.export.export(own, (torch.rand(1, 3, 48, 64),)).module(),
        lambda own: torch.compile(own, backend="eager"),
        nn.DataParallel,
    ],
    ids=["script", "trace", "export", "compile", "parallel"],
)
def test_a_module_learns_the_same_in_any_of_torchs_wrappers(wrap):
    network = nn.Conv2d(3, 16, 4, 4)
    models = [sx.Segmenter(own, sx.AnalyticHead(16, 32), NAMES) for own in (network, wrap(network))]
    for model in models:
        sx.fit_step(model, loader([0]))
    assert same(*(sums(model.head) for model in models))


def test_torchvisions_network_is_found_inside_data_parallel():
    network, image = (
        deeplabv3_mobilenet_v3_large(weights_backbone=None).eval(),
        torch.rand(1, 3, 48, 64),
    )
    own, wrapped = (sx.Segmenter(one).encoder for one in (network, nn.DataParallel(network)))
    assert wrapped(image).equal(own(image))


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32])
def test_a_binary_mask_may_be_of_booleans_or_floats(dtype):
    batch = next(iter(loader()))
    models = [sx.Segmenter(None, class_names=NAMES[:2], features="pixels") for _ in range(2)]
    for model, own in zip(models, (dtype, torch.int64), strict=True):
        sx.fit_step(model, batch["image"], (batch["mask"] == 1).to(own))
    assert same(*(sums(model.head) for model in models))
    for wrong in (batch["mask"] / 255, batch["mask"] * torch.nan, batch["mask"] + torch.inf):
        with pytest.raises(ValueError, match="whole class ids"):
            sx.fit_step(models[0], batch["image"], wrong)


def test_dicts_and_masks_with_a_channel_are_as_pairs():
    models = [sx.Segmenter(None, class_names=NAMES, features="pixels") for _ in range(2)]
    sx.fit_step(models[0], loader())
    sx.fit_step(models[1], [(batch["image"], batch["mask"][:, 0]) for batch in loader()])
    assert same(*(sums(model.head) for model in models))
    head = sx.AnalyticHead(3, 16)
    assert sx.fit_step(head, next(iter(loader(scale=1)))).rows == 3 * 48 * 64
    with pytest.raises(ValueError, match=r"needs 'image' and 'mask', and has \['x'\]"):
        sx.fit_step(head, [{"x": 1}])


@pytest.mark.parametrize(
    ("bands", "values"),
    [
        (1, {}),
        (2, {"scale": 1 / 255}),
        (5, {}),
        (5, {"scale": 40}),
        (13, {"scale": 40, "dtype": torch.uint16}),
        (3, {"scale": 9, "dtype": torch.int16}),
    ],
    ids=str,
)
@pytest.mark.parametrize("own", [False, True], ids=["filters", "own encoder"])
def test_any_bands_and_values_are_learned_saved_and_scored(bands, values, own, tmp_path):
    encoder = nn.Conv2d(bands, 16, 4, 4) if own else None
    model = sx.Segmenter(encoder, class_names=NAMES, features=None if own else "pixels")
    sx.fit_step(model, loader(bands=bands, **values))
    model.save(tmp_path / "model")
    model = sx.Segmenter.load(tmp_path / "model", encoder=encoder)
    assert model.evaluate(loader([7, 8], bands, **values))["miou"]["all"] > 80


def test_an_encoder_of_other_bands_than_the_images_says_so():
    model = sx.Segmenter(nn.Conv2d(5, 8, 4, 4), class_names=NAMES)
    with pytest.raises(ValueError, match="takes 5 bands, and the images have 4"):
        sx.fit_step(model, loader(bands=4))
    with pytest.raises(ValueError, match="takes 5 bands, and the images have 3"):
        sx.fit_step(model, loader())


def test_a_first_convolution_of_other_bands_need_not_be_the_input():
    model = sx.Segmenter(
        nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(12, 8, 2, 2)), class_names=NAMES
    )
    assert sx.fit_step(model, loader()).classes == 3


@pytest.mark.parametrize("hold_out", [False, True])
def test_a_loader_is_scored_as_its_folder_is(tmp_path, hold_out):
    model = sx.Segmenter(None, sx.AnalyticHead(79, 32), NAMES, features="pixels")
    sx.fit_step(model, loader(range(3)))
    folder = folders.write(tmp_path, NAMES[1:], range(10), NAMES)
    once = iter(loader(range(10)))
    scores = [model.evaluate(given, hold_out=hold_out) for given in (folder, once)]
    worst = [[one["miou"] for one in own.pop("worst_images")] for own in scores]
    assert (scores[0], worst[0]) == (scores[1], worst[1])
    assert scores[1]["held_out"] == (
        {"images": 3, "by": "images", "folds": 3} if hold_out else None
    )
    with pytest.raises(ValueError, match="no image"):
        model.evaluate(once)


@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_an_own_encoder_of_five_bands_is_exported(features, tmp_path):
    model = sx.Segmenter(nn.Conv2d(5, 16, 8, 8), class_names=NAMES, features=features)
    model.head = sx.AnalyticHead(model.head.in_features, 64)
    sx.fit_step(model, loader(bands=5))
    before, images = sums(model.head), [one["image"] for one in samples([7, 8], 5)]
    report = model.export(tmp_path / "model.onnx", images=images)
    run = graph_of(tmp_path / "model.onnx")
    agreement = np.mean([run(image) == model.predict(image) for image in images])
    assert agreement > 0.99
    assert f"{agreement:.2%} of the pixels agree with predict, on 2 of your images" in report
    assert "bands 1, 2, 3, 4, 5" in report
    assert same(sums(model.head), before)
    assert model.forget(next(samples(bands=5))["image"]) == 1


@pytest.mark.parametrize(("bands", "scale"), [(1, None), (2, None), (1, 1.5)])
def test_the_graph_of_a_network_of_few_bands_takes_those(bands, scale, tmp_path):
    model = sx.Segmenter(nn.Conv2d(bands, 16, 8, 8), class_names=NAMES, scale=scale)
    model.head = sx.AnalyticHead(16, 64)
    sx.fit_step(model, loader(bands=bands))
    model.export(tmp_path / "model.onnx")
    mask = model.predict(image := next(samples([7], bands))["image"])
    assert len(mask.unique()) > 1
    assert (graph_of(tmp_path / "model.onnx")(image) == mask).float().mean() > 0.99


def test_the_agreement_is_with_the_models_own_precision(hub, tmp_path):
    model = sx.Segmenter(sx.load_encoder("dinov2_small", "int8"), sx.AnalyticHead(32, 256), NAMES)
    images = torch.randint(256, (2, 3, 224, 224), dtype=torch.uint8)
    sx.fit_step(model, images, torch.randint(3, (2, 224, 224)))  # so that every pixel is near a tie
    report = model.export(tmp_path / "model.onnx", images=images)
    run = graph_of(tmp_path / "model.onnx")
    agreement = np.mean([run(image) == model.predict(image) for image in images])
    assert agreement < 0.999
    assert f"{agreement:.2%}" in report
    assert model.encoder.precision == "int8"


def test_an_export_predicts_the_same_and_never_replaces_a_model(tmp_path):
    model = sx.Segmenter(None, class_names=NAMES, features="pixels")
    sx.fit_step(model, loader())
    model.save(tmp_path / "model.safetensors")
    with pytest.raises(FileExistsError, match="would be lost"):
        model.export(tmp_path / "model.safetensors")
    model.export(tmp_path / "small.safetensors")
    image = torch.rand(1, 3, 30, 40)
    assert sx.Segmenter.load(tmp_path / "small.safetensors")(image).equal(model(image))


@pytest.mark.parametrize("by", ["save", "set"])
def test_a_self_contained_model_goes_on_learning_offline(hub, tmp_path, by):
    model = sx.Segmenter(sx.load_encoder("dinov2_small"), sx.AnalyticHead(32, 64))
    model.learn(folders.write(tmp_path / "cars", ["car"], [0]))
    model.save(path := tmp_path / "model", self_contained=by == "save")
    if by == "set":
        assert not python("-m", "segacil_ext", "set", path, "--self-contained").returncode
    hub.rename(hub.with_name("gone"))
    trees = folders.write(tmp_path / "trees", ["tree"], [1])
    assert not python("-m", "segacil_ext", "learn", path, "--data", trees).returncode
    assert sx.Segmenter.load(path).class_names == NAMES


@pytest.mark.parametrize("scale", [None, 1.5])
def test_floats_that_the_caller_has_prepared_stay_floats_to_the_end(tmp_path, scale):
    model = sx.Segmenter(nn.Conv2d(3, 16, 8, 8), sx.AnalyticHead(16, 64), NAMES, scale=scale)
    sx.fit_step(model, [(batch["image"] / 64 - 2, batch["mask"]) for batch in loader()])
    with pytest.raises(ValueError, match="prepared as those were"):
        model.predict(image := next(samples([7]))["image"])
    assert "Give it float32" in model.export(tmp_path / "model.onnx")
    mask = model.predict(image / 64 - 2)
    assert len(mask.unique()) == 3
    assert (graph_of(tmp_path / "model.onnx")(image / 64 - 2) == mask).float().mean() > 0.99
