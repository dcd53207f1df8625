"""Proposes the column of the modality, and the tokens."""

import re
from collections import Counter

from pipeline.config.clicks import normalise_name
from pipeline.errors import InputError
from pipeline.logs.ids import identifier
from pipeline.logs.proposing.names import MODALITY, PERHAPS_MODALITY, matching
from pipeline.logs.proposing.proposal import Found, Proposal
from pipeline.logs.proposing.sample import Sample
from pipeline.logs.values import first_of
from pipeline.quota.settings import DEFAULT_MODALITIES

MOST_MODALITIES = 64

_NOT_ABOUT_CONTENT = re.compile(r"(device|geo|app_info|traffic_source|user_properties)\.|context[._](?!content|item)")
_EVENT = re.compile(r"click|(?<![a-z])(view|select|session|start|open|impression|login|tap)(ed|ped)?(?![a-z])|^track$")
_MOST_GARBLED = 0.01  # of the rows. So few are bad rows, and no sign of another encoding


def modality_column(sample: Sample) -> tuple[str | None, bool]:
    """The likeliest path, and whether its name or its values make that sure."""
    kinds = {path: set(map(normalise_name, sample.texts(path))) for path in sample.values}
    few = [path for path in kinds if len(kinds[path]) <= MOST_MODALITIES and not _NOT_ABOUT_CONTENT.match(path)]
    sure = [*matching(few, MODALITY), *(path for path in few if kinds[path] & DEFAULT_MODALITIES.keys())]
    perhaps = [
        path for path in matching(few, PERHAPS_MODALITY) if path in sure or not any(map(_EVENT.search, kinds[path]))
    ]
    candidates = [*matching(few, MODALITY), *perhaps, *sure]
    best = max(candidates, key=lambda path: len(kinds[path] & DEFAULT_MODALITIES.keys()), default=None)
    return best, best in sure


def propose_modality(proposal: Proposal, sample: Sample) -> None:
    path, is_sure = modality_column(sample)
    if path is None or proposal.has("columns.modality"):
        return
    examples = ", ".join(kind for kind, _ in Counter(sample.texts(path)).most_common(4))[:80]
    proposal.add("columns.modality", path, f"it has {examples}")
    if not is_sure:
        proposal.doubts.append(
            f"Check that {proposal.section}.columns.modality has kinds of content: {path} has {examples}."
        )


def propose_tokens(proposal: Proposal, sample: Sample) -> dict[str, Found]:
    """A slot for each token, the commonest first. The first rows may lack a rare one, so it reads them all."""
    if not proposal.has("columns.modality"):
        return {}
    settings, counts = proposal.settings(), Counter[str]()
    for fields in sample.tables:
        if settings.where:
            fields.keep(settings.where)
        kind = first_of(fields.values(settings.columns.by_role()["modality"]), identifier)
        for token, count in fields.table.groupBy(kind).count().head(2 * MOST_MODALITIES):
            counts[normalise_name(token or "")] += count
    for ignored in ("", *map(normalise_name, getattr(settings, "ignore_modalities", ()))):
        del counts[ignored]
    rows = counts.total()
    if sum(counts.pop(token) for token in list(counts) if "\ufffd" in token) > _MOST_GARBLED * rows:
        raise other_encoding(proposal, sample)
    if len(counts) > MOST_MODALITIES:
        proposal.doubts.append(
            f"There are over {MOST_MODALITIES} modalities. Group them, as in "
            f'{proposal.section}.columns.modality = {{ sql = "CASE ... END" }}.'
        )
    return {
        token: Found(
            DEFAULT_MODALITIES[token].slot if token in DEFAULT_MODALITIES else token, f"{count:,} {proposal.section}"
        )
        for token, count in counts.most_common(MOST_MODALITIES)
    }


def other_encoding(proposal: Proposal, sample: Sample) -> InputError:
    variable = f"FEEDQUOTA_{proposal.section.upper()}__OPTIONS__ENCODING"
    return InputError(
        f"{sample.tables[0].source} is not UTF-8. Save it as UTF-8, or name its encoding and run init again, "
        f"as in {variable}=GBK, which sets {proposal.section}.options."
    )
