"""The detectors of Du, Sun and Li, by the names that reports and study results have. Reading those needs no torch."""

SEEN = "same set"
AUXILIARY = "outliers"
KNN = "knn"
