"""The kinds of head that a model can have."""

from segacil_ext.dyson import DysonHead
from segacil_ext.head import AnalyticHead
from segacil_ext.head.base import Head
from segacil_ext.head.finetuned import FineTunedHead
from segacil_ext.head.scoring import ScoringHead

HEADS: dict[str, type[Head]] = {
    head.kind: head for head in (AnalyticHead, DysonHead, FineTunedHead, ScoringHead)
}
