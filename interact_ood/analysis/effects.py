"""Tables of the effects and pairs of one sampled image."""

from dataclasses import asdict, replace

from ..attribution.faithfulness import fit_advice
from ..attribution.heat_map import draw_image, draw_sampled_map, draw_strongest
from ..attribution.leading_effect import leading_effect_text
from ..attribution.sampled import INTERVALS_FOOTNOTE, fit_text
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.table import Table, show
from ..reports.wording import Caution
from .sources import Source, results_of

_SHOWN = 8  # effects, and as many pairs, under the answer


def effects_report(source: Source, image: int | str, top: int) -> Report:
    (result,), about, used = results_of(source, image)
    n = result.n_players
    found = [((player,), one) for player, one in result.strongest_effects(n)], result.strongest_pairs(n * n)
    singles, pairs = (
        [{"players": " ".join(map(str, players)), "order": len(players), "value": one} for players, one in some]
        for some in found
    )
    clear = [row for row, (_, estimate) in zip(pairs, found[1], strict=True) if estimate.sign]
    tables = {
        "values": Table("Effects and pairs", {}, singles + pairs),
        "largest": Table(
            "The largest effects and clear pairs", show("players", value="+.3g"), singles[:top] + clear[:top]
        ),
    }
    finding = (
        f"{leading_effect_text(result)} "
        f"Effects and pairs are from {fit_text(result)}. {fit_advice(result.faithfulness, result.keep)}"
    ).strip()
    notes = [
        *about,
        f"An effect is the mean change in reward when a player appears, each other being present with chance "
        f"{result.keep:g}. A pair is how much more two add together than one by one. "
        "Faithfulness is R^2 on unseen masks.",
        Caution(
            f"Brackets are 95% intervals from {result.budget:,} passes. Those of effects hold each for itself. Those "
            "of pairs hold for all pairs at once, so a pair counts as real only if its bracket excludes zero."
        ),
    ]
    main = replace(tables["largest"], rows=singles[: min(top, _SHOWN)] + clear[: min(top, _SHOWN)])
    facts = used | {"index": "effects", "title": "effects and pairs", "n_players": n, "keep": result.keep}
    facts |= {"faithfulness": result.faithfulness, "faithfulness_interval": asdict(result.faithfulness_interval)}
    panels: list[Panel] = [
        lambda _, ax: draw_strongest(result, ax, min(5, top)),
        lambda _, ax: draw_image(result, ax, min(5, top)),
        lambda _, ax: draw_sampled_map(result, ax, min(5, top)),
    ]
    return Report(
        "indices",
        [finding],
        tables,
        notes,
        facts | {"budget": result.budget},
        panels=panels,
        footnote=INTERVALS_FOOTNOTE,
        main_table=main,
    )
