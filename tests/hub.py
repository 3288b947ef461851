"""Publishes tiny, random networks in an offline Hugging Face cache."""

import json

import torch
from safetensors.torch import save_file

from segacil_ext.encoders.sources import NAMED

MEAN, STD = [0.1, 0.5, 0.9], [0.2, 0.4, 0.3]
_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def snapshot(cache, repository, revision="1" * 40):
    """The folder of a revision, which becomes the newest."""
    root = cache / f"models--{repository.replace('/', '--')}"
    for folder in ("refs", f"snapshots/{revision}"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "refs/main").write_text(revision)
    return root / "snapshots" / revision


def publish_dinov2(cache, size, seed, revision=None):
    """By default as the revision that its name stands for."""
    from transformers import Dinov2Config, Dinov2Model

    folder = snapshot(
        cache, f"facebook/dinov2-{size}", revision or NAMED[f"dinov2_{size}"].revision
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        Dinov2Model(Dinov2Config(**_SIZES, mlp_ratio=1, image_size=70)).save_pretrained(folder)


def publish_timm(cache, architecture, side=64, **arguments):
    """Returns its name as an encoder, and the network."""
    import timm

    network = timm.create_model(architecture, num_classes=5, **arguments).eval()
    trained = network.pretrained_cfg | {"input_size": [3, side, side], "mean": MEAN, "std": STD}
    config = {"architecture": architecture, "model_args": arguments}
    folder = snapshot(cache, f"timm/{architecture}.tiny")
    (folder / "config.json").write_text(
        json.dumps(config | {"pretrained_cfg": trained | {"num_classes": 5}})
    )
    save_file(network.state_dict(), folder / "model.safetensors")
    return f"timm:{architecture}.tiny", network


def publish_transformers(cache, network):
    """Returns its name as an encoder."""
    folder = snapshot(cache, repository := f"tiny/{network.config.model_type}")
    network.save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return f"hf:{repository}"


def transformers_network(kind):
    import transformers as library

    tokens = {**_SIZES, "intermediate_size": 32, "image_size": 64, "patch_size": 8}
    configs = {
        "vit": tokens,
        "deit": tokens,
        "dinov2_with_registers": {**tokens, "num_register_tokens": 4},
        "clip": {"vision_config": tokens, "text_config": {**_SIZES, "intermediate_size": 32}},
        "resnet": {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
        "swin": {"embed_dim": 16, "depths": [1, 1], "num_heads": [1, 2], "image_size": 56},
        "yolos": {**tokens, "image_size": [64, 96]},
        "vit_mae": tokens,
        "bert": {**_SIZES, "intermediate_size": 32, "vocab_size": 9},
    }
    return library.AutoModel.from_config(library.AutoConfig.for_model(kind, **configs[kind])).eval()


TIMM_VIT = {"img_size": 64, "patch_size": 8, "embed_dim": 32, "depth": 1, "num_heads": 2}
