import numpy as np
import pytest

from interact_ood import fit_detector, load_detector, load_model

pytestmark = pytest.mark.usefixtures("cuda")


@pytest.mark.parametrize("score", ["knn", "energy", "react"])
def test_a_detector_gives_the_same_scores_on_either_device(checkpoint, images, score):
    detector = fit_detector(load_model(checkpoint=checkpoint, device="cuda"), images, score, false_alarms=0.2)
    detector.save("d")
    for device in ("cuda", "cpu"):
        scores = load_detector("d", device=device).check(images)["score"]
        np.testing.assert_allclose(scores, detector.check(images)["score"], rtol=1e-4, atol=1e-5)
