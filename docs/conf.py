"""Sphinx settings."""

import re
import warnings

import skrank

project = "skrank"
copyright = "the skrank developers"
release = skrank.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "results"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator"}
napoleon_use_ivar = True
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"demo\.py",
    "download_all_examples": False,
    "write_computation_times": False,
}
warnings.filterwarnings("ignore", module="scanpy|anndata")


def skip_routing_methods(app, what, name, obj, skip, options):
    """scikit-learn generates these, with links into its own manual."""
    return True if name.endswith(("_request", "_routing")) or name == "set_output" else None


def unlink_labels(app, what, name, obj, options, lines):
    """Inherited docstrings refer to labels in scikit-learn's manual."""
    lines[:] = [re.sub(r":ref:`([^`<]+?)\s*<[^`]*>`", r"\1", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", unlink_labels)
    app.connect("autodoc-skip-member", skip_routing_methods)
