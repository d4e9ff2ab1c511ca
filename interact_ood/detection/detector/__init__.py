"""A detector: a model, a score and a threshold. It is fitted once, saved, and then asked about any new image."""

DEFAULT_FALSE_ALARMS = 0.05
