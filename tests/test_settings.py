from segacil_ext.settings import (
    RECIPES,
    HeadSettings,
    ModelSettings,
    RunSettings,
    TrainingSettings,
    run_settings,
)


def test_the_papers_recipe_is_section_iv_whatever_our_defaults_become():
    other = RunSettings(
        encoder="dinov2_small",
        head=HeadSettings(64, 9.0, "int8", balance=0.5),
        model=ModelSettings(False, None, calibrate=True, refine=True),
        training=TrainingSettings("torchvision", True, 16, None, 1, 1, 99, 1.0, 0.1, 1.0),
    )
    settings = other.updated(RECIPES["paper"])
    assert settings == run_settings("paper")
    assert (settings.encoder, settings.image_size) == ("deeplabv3_resnet101", 513)
    assert settings.encoder_precision == "float32"
    assert settings.model == ModelSettings(True, 0.6, calibrate=False, refine=False, backfill=False)
    assert settings.head == HeadSettings(8192, 1.0, "float64", 0, 0.0)
    assert settings.training == TrainingSettings(
        "torchvision", False, 8, None, 50, 16, 513, 0.01, 0.9, 1e-4
    )


def test_flags_override_the_recipe_and_the_recipe_the_encoder():
    small = {"encoder": "deeplabv3_resnet18"}
    assert run_settings(**small).training.output_stride == 16
    settings = run_settings("paper", **small, epochs=0, pseudo_labels=False, width=None)
    assert (settings.training.output_stride, settings.training.epochs) == (8, 0)
    assert (settings.model.pseudo_labels, settings.head.width) == (False, 8192)
