"""The title and the shown columns of each table of a study."""

from ...analysis.cues.tables import CUE_COLUMNS, CUES_TITLE, GAIN_COLUMNS, SET_COLUMNS
from ...reports.table import table_columns

Layout = tuple[str, dict[str, tuple[str, str]]]

GROUP_COLUMNS = table_columns(dataset=("ID set", ""), model="")
_OVER = table_columns(over=("interval over", ""))
_THEIRS = ("theirs", ".1%")
_DU = ("Du et al.", ".1%")

_LAYOUTS: dict[str, Layout] = {
    "claims": (
        "Claims",
        table_columns(
            "claim",
            "method",
            "verdict",
            evidence=("effect", ""),
            level="",
            **_OVER,
            survives=("survives the controls", ""),
        ),
    ),
    "hypotheses": (
        "Primary hypotheses",
        table_columns(
            says=("hypothesis", ""), verdict="", evidence=("effect", ""), level=".2%", null="", **_OVER, outlook=""
        ),
    ),
    "controls": (
        "The claims under their controls",
        table_columns("claim", "method", "control", "verdict", evidence=("effect", ""), level=""),
    ),
    "detection": (
        "Accuracy and detection, with each method's own score",
        table_columns("method", "score", accuracy=".1%", near=("near AUROC", ".1%"), far=("far AUROC", ".1%"))
        | table_columns(auroc=("AUROC", ".1%"), fpr95=("FPR95, ID-positive", ".1%"), **_OVER),
    ),
    "scores": (
        "Detection with other scores",
        table_columns("method", "score", near=("near AUROC", ".1%"), far=("far AUROC", ".1%"), auroc=("AUROC", ".1%"))
        | table_columns(fpr95=("FPR95, ID-positive", ".1%"), fitted_on="", **_OVER),
    ),
    "by_set": ("AUROC on each OOD set, averaged over seeds", table_columns("method", "score")),
    "cue_sets": (
        "AUROC on each OOD set, before and after all cues are matched",
        table_columns("set", "method") | SET_COLUMNS | _OVER,
    ),
    "cue_gains": (
        "Each method's gain in AUROC over the baseline, split into cues and content",
        table_columns("set", "method") | GAIN_COLUMNS | table_columns(level=".2%") | _OVER,
    ),
    "cues": (CUES_TITLE, table_columns("set", "method") | CUE_COLUMNS),
    "gain_cues": ("Those gains, by cue", {}),
    "published": (
        "Beside Table 1 of Cheng, Jiang and Li's supplement",
        table_columns("method", auroc=("our AUROC", ".1%"), published_auroc=_THEIRS, fpr95=("our FPR95", ".1%"))
        | table_columns(published_fpr95=_THEIRS, differences=("not comparable in", "")),
    ),
    "shares": (
        "Shares of strength under each reading, and their change from the baseline in percentage points",
        table_columns("reading", "method", high=("high share", ".1%"), high_change=("change", "+.1%"))
        | table_columns(low=("low share", ".1%"), low_change=("change", "+.1%"), level=""),
    ),
    "degrees": (
        "Mean degree under each reading, and its relative change from the baseline",
        table_columns("reading", "method", degree=".3f", change="+.1%", level=""),
    ),
    "ratios": (
        "Mean log ratio of high to low orders, and its change from the baseline",
        table_columns("reading", "method", log_ratio="+.2f", change="+.2f", level=""),
    ),
    "whole_image": (
        "Mean degree of the whole image, and its relative change from the baseline",
        table_columns("game", "reading", "method", degree=".3f", change="+.1%", level=""),
    ),
    "penalties": (
        "The change in score over a range of the image shown, beside the profile and detection",
        table_columns("range", "method", weight="g", **{"log-odds": ("change in log-odds", "+.2f")})
        | table_columns(certainty=("its certainty", ".1%"), correct=("it names the class", ".1%"))
        | table_columns(j_first=("J(0)", ".2f"), j_last=("J(n - 2)", ".2f"), degree=("mean degree", ".2f"))
        | table_columns(logit_degree=("of all logits", ".2f"), accuracy=".1%", auroc=("AUROC", ".1%")),
    ),
    "pairs": ("J(m)", {}),
    "walsh": ("Mean Walsh degree", table_columns("method", degree=".3f", change="+.3f", level="")),
    "similarity": (
        "Jaccard similarity of OOD to ID strengths",
        table_columns("method", near=".2f", far=".2f", other_id=("other ID images", ".2f")),
    ),
    "stability": (
        "Jaccard similarity under other players",
        table_columns("method", players=("profile: other draw", ".2f"), grid=("other grid", ".2f"))
        | table_columns(
            image_players=("one image: other draw (Eq. 7)", ".2f"), image_grid=("other grid (Eq. 8)", ".2f")
        )
        | table_columns(other_image=".2f"),
    ),
    "probes": (
        "AUROC on the spectral features. Du et al. train ResNet-18 for 200 epochs, and their far set is Textures alone",
        table_columns("detector", "method", near=".1%", published_near=_DU, far=".1%", published_far=_DU),
    ),
    "profiles": ("Shares by order", {}),
    "sets": ("Detection on each set", {}),
    "models": (
        "Every model",
        table_columns("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {
            "high_share_log-odds": ("high share, log-odds", ".1%"),
            "high_share_centred_logit": ("centred logit", ".1%"),
        },
    ),
}
_IF_SAMPLED: dict[str, Layout] = {
    "similarity": ("The smaller of the OOD and ID mean degrees over the larger", _LAYOUTS["similarity"][1]),
    "stability": (
        "The smaller mean degree over the larger, under other coalitions and players",
        table_columns("method", players=("other draw", ".2f"), grid=("other grid", ".2f"))
        | table_columns(
            image_players=("one image: other draw", ".2f"), image_grid=("other grid", ".2f"), other_image=".2f"
        ),
    ),
    "models": (
        "Every model",
        table_columns("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {"mean_degree_log-odds": ("mean degree, log-odds", ".3f")}
        | table_columns(mean_degree_all_centred_logits=("all centred logits", ".3f")),
    ),
}


def table_layouts(sampled: bool) -> dict[str, Layout]:
    return _LAYOUTS | _IF_SAMPLED if sampled else _LAYOUTS
