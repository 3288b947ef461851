"""How well confidence ranks and foretells errors. Usage: confidence.py NAME FEATURES TRAIN TEST ...

Each model learns TRAIN with the defaults of `segacil learn`. With VOC, give its folder twice.
"""

import sys

import torch
from sklearn.metrics import roc_auc_score

import segacil_ext as sx
from segacil_ext.labels.classes import VOID
from segacil_ext.labels.folder import as_folder


def outcomes(model, test):
    """The confidence of every third labelled pixel, and whether its class is right."""
    for sample in as_folder(test, "val").survey().dataset.samples:
        image, truth = sample.read()
        confidence, predicted = model.predict_proba(image).max(0)
        yield confidence[truth != VOID][::3], (predicted == truth)[truth != VOID][::3]


def main(arguments):
    print("| | right | mean confidence | AUROC | errors in the least sure tenth |")
    print("| --- | ---: | ---: | ---: | ---: |")
    encoder = sx.load_encoder("dinov2_small")
    for name, features, train, test in zip(*[iter(arguments)] * 4, strict=True):
        model = sx.Segmenter(encoder, features=features)
        model.learn(train)
        confidence, right = map(torch.cat, zip(*outcomes(model, test), strict=True))
        found = (~right[confidence.argsort()[: len(right) // 10]]).sum() / (~right).sum()
        means = f"{right.double().mean():.1%} | {confidence.mean():.1%}"
        print(
            f"| {name} | {means} | {roc_auc_score(right, confidence):.3f} | {found:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
