"""Conversion of notebooks to the pages of the website and to slides, which Sphinx then builds."""

__all__ = [
    "markdown",
    "notebook_blocks",
    "site_pages",
    "slide_layout",
    "sphinx_build",
    "sphinx_extension",
]
