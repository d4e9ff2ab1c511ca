"""In-distribution (ID) against out-of-distribution (OOD) images: the third claim of Cheng, Jiang and Li."""
