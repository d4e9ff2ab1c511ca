"""Do methods shift strength to high orders? The first claim of Cheng, Jiang and Li, which `compare` tests."""
