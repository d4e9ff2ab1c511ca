import interact_ood

PUBLIC = {
    *("explain", "attribute", "load_model", "load_dataset", "load_images", "open_run"),
    *("plot", "plot_orders", "plot_coalitions", "Explanation", "Run", "Grid", "LabelMap", "InputError"),
    *("decompose", "compare", "compare_ood", "sparsity", "indices", "stability", "Report", "HarsanyiAttribution"),
    *("train", "evaluate", "Method", "study", "merge"),
    *("SpectralGraph", "spectral_theory", "spectral_toy", "spectral_probe", "spectral_connectivity"),
}


def test_the_public_names_are_these_and_are_documented():
    assert set(interact_ood.__all__) == PUBLIC
    assert all(getattr(interact_ood, name).__doc__ for name in PUBLIC)
