"""The package's version, and those that results record."""

__version__ = "0.1.0"


def library_versions(*libraries: str) -> dict[str, str]:
    """Return the version of this package and of the named libraries."""
    from importlib.metadata import version

    return {"interact-ood": __version__} | {library: version(library) for library in libraries}
