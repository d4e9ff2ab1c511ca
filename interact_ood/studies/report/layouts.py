"""The title and the shown columns of each table of a study."""

from ...analysis.cues.tables import CUE_COLUMNS, CUES_TITLE, GAIN_COLUMNS, SET_COLUMNS
from ...reports.table import table_columns

Layout = tuple[str, dict[str, tuple[str, str]]]

GROUP_COLUMNS = table_columns(dataset=("ID set", ""), model="")
_OVER = table_columns(over=("interval over", ""))
_PAPERS = table_columns(papers=("versus the papers", ""))
_STABILITY = table_columns(
    "method",
    players=("average: other draw", ".2f"),
    grid=("average: other grid", ".2f"),
    image_players=("one image: other draw", ".2f"),
    image_grid=("one image: other grid", ".2f"),
    other_image=("two different images", ".2f"),
)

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
            **_PAPERS,
        ),
    ),
    "hypotheses": (
        "Primary hypotheses",
        table_columns(number=("no.", "d"), says=("hypothesis", ""), verdict="", **_PAPERS, evidence=("effect", ""))
        | table_columns(level=".2%", null="", **_OVER, outlook=""),
    ),
    "controls": (
        "The claims under their controls",
        table_columns("claim", "method", "control", "verdict", evidence=("effect", ""), level=""),
    ),
    "detection": (
        "Accuracy and detection, with each method's own score",
        table_columns("method", auroc=("AUROC", ".1%"), accuracy=".1%", score="")
        | table_columns(near=("near AUROC", ".1%"), far=("far AUROC", ".1%"))
        | table_columns(fpr95=("FPR95, ID-positive", ".1%"), **_OVER),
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
    "gain_cues": ("Each method's gain over the baseline, by cue", {}),
    "published": (
        "Beside Table 1 of Cheng, Jiang and Li's supplement",
        table_columns("method", auroc=("our AUROC", ".1%"), published_auroc=("their AUROC", ".1%"))
        | table_columns(fpr95=("our FPR95", ".1%"), published_fpr95=("their FPR95", ".1%"))
        | table_columns(differences=("not comparable in", "")),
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
        "The change in the logits as more of the image is shown, beside each model's orders and detection",
        table_columns(range=("image shown", ""), method="", weight="g", **{"log-odds": ("rise in log-odds", "+.2f")})
        | table_columns(certainty=".1%", correct=("favours the true class", ".1%"))
        | table_columns(j_first=("J(0)", ".2f"), j_last=("J(largest m)", ".2f"))
        | table_columns(
            degree=("mean degree, log-odds", ".2f"), logit_degree=("mean degree, all centred logits", ".2f")
        )
        | table_columns(accuracy=".1%", auroc=("AUROC", ".1%")),
    ),
    "pairs": ("J(m) of each method, for every m", {}),
    "walsh": (
        "Mean Walsh degree, and its change from the baseline",
        table_columns("method", degree=".3f", change="+.3f", level=""),
    ),
    "similarity": (
        "Similarity of the interactions on OOD images to those on ID images",
        table_columns("method", near=("near-OOD", ".2f"), far=("far-OOD", ".2f"), other_id=("other ID images", ".2f")),
    ),
    "stability": ("Similarity of two measurements of the same ID images", _STABILITY),
    "probes": (
        "AUROC of detectors on the spectral features, beside that of Du, Sun and Li's ResNet-18",
        table_columns("detector", "method", near=("near-OOD", ".1%"), published_near=("theirs, near-OOD", ".1%"))
        | table_columns(far=("far-OOD", ".1%"), published_far=("theirs, Textures", ".1%")),
    ),
    "profiles": ("The share of strength at every order", {}),
    "sets": ("Detection by each seed on each OOD set", {}),
    "models": (
        "Every model",
        table_columns("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {
            "high_share_log-odds": ("high share, log-odds", ".1%"),
            "high_share_centred_logit": ("high share, centred logit", ".1%"),
        },
    ),
}
_IF_SAMPLED: dict[str, Layout] = {
    "models": (
        "Every model",
        table_columns("method", seed="d", accuracy=".1%", auroc=("AUROC", ".1%"))
        | {"mean_degree_log-odds": ("mean degree, log-odds", ".3f")}
        | table_columns(mean_degree_all_centred_logits=("mean degree, all centred logits", ".3f")),
    ),
}


def table_layouts(sampled: bool) -> dict[str, Layout]:
    return _LAYOUTS | _IF_SAMPLED if sampled else _LAYOUTS
