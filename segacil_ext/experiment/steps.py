"""From a run's settings and its data to its steps."""

from segacil_ext.errors import about
from segacil_ext.experiment import protocol
from segacil_ext.experiment.protocol import ProtocolStep
from segacil_ext.experiment.splits import Splits, domain_of
from segacil_ext.labels.classes import name_key
from segacil_ext.settings import RunSettings


def plan_steps(settings: RunSettings, splits: Splits) -> list[ProtocolStep]:
    background, *names = splits.names
    if settings.setting == "domain":
        domains = sorted(set(map(domain_of, splits.train.readings)))
        if len(domains) < 2:
            message = f"a domain is a folder of training images, and all are in {domains[0]!r}"
            raise about(ValueError(message), "setting")
        places = protocol.ordered(domains, settings.domain_order, "domain")
        return protocol.plan_domains(settings.task, len(names), [domains[n] for n in places])
    order = settings.class_order
    if isinstance(order, tuple) and splits.has_background:
        order = order[name_key(order[0]) in ("0", name_key(background)) :]  # papers list it
    places = protocol.ordered(names, order, "class", first=int(splits.has_background))
    return protocol.plan(settings.task, settings.setting, [place + 1 for place in places])
