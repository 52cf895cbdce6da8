"""Selecting and loading the data: a sample, the generator, an uploaded file or pasted cells."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from lrdash.data import samples
from lrdash.data.generator import SHAPES, Recipe
from lrdash.methods.registry import METHODS
from lrdash.readers.table import Table
from lrdash.report.exports.script import LoadingCode
from lrdash.ui.components import widgets
from lrdash.ui.runtime import memory_budget
from lrdash.ui.sources import uploads
from lrdash.ui.state.binding import Setting
from lrdash.ui.state.dataset import SAMPLE_TITLES, Dataset, DataSource, describe_recipe
from lrdash.ui.state.model_settings import DEFAULT_DESIGN
from lrdash.ui.state.reading_options import ReadingOptions
from lrdash.ui.state.result_cache import ResultCache
from lrdash.ui.state.study import Study
from lrdash.ui.state.tab_state import TabState, current_tab
from lrdash.ui.state.user_file import DATASET_SLOT, SECONDARY_SLOT
from lrdash.ui.state.view_state import ViewState
from lrdash.ui.state.workspace import MAX_SEED
from lrdash.utils import memory

GENERATOR = "generator"  # the sample name of synthetic data
SOURCE_TYPE_LABELS = {"sample": "Sample", "upload": "Upload", "paste": "Paste"}
# The values that the controls offer for each field of a `Recipe`.
_RECIPE_CHOICES: dict[str, Sequence[Any]] = {
    "shape": list(SHAPES),
    "rows": [10, 20, 50, 100, 200, 500, 1000, 10_000, 100_000],
    "noise": [0, 0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2],
    "predictors": [1, 2, 3, 5, 10, 20, 50],
    "correlation": [0, 0.2, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99],
    "outliers": [0, 0.01, 0.02, 0.05, 0.1, 0.2],
    "seed": range(MAX_SEED + 1),
}


def get_sample_name() -> str:
    """Return the sample that the user chose, or else the tab's default one."""
    tab = current_tab.get()
    requested = tab.app_state["sample"].value
    return widgets.match_option(requested, [*SAMPLE_TITLES, GENERATOR], tab.default_sample)


def update_default_sample(tab: TabState) -> None:
    """Switch to the current method's default sample, unless the user has committed to one.

    Choosing a sample, changing its design or saving a model commits to it.
    """
    app_state = tab.app_state
    settings = tab.get_study(tab.default_sample).settings
    if app_state["sample"].value is not None:
        return
    if settings.design != DEFAULT_DESIGN or settings.saved_models:
        app_state.set("sample", tab.default_sample)
    elif tab.page in METHODS:
        tab.default_sample = METHODS[tab.page].default_sample


def render_source_selector() -> DataSource | None:
    """Render the controls for the data source, and return it. Return None until a file arrives."""
    tab = current_tab.get()
    app_state = tab.app_state
    source_type = widgets.render_segmented_control(
        app_state["source"], "Data", SOURCE_TYPE_LABELS, label_visibility="collapsed"
    )
    if source_type == "sample":
        return _render_sample_selector(app_state)
    render_input = uploads.render_uploader if source_type == "upload" else uploads.render_paste_area
    file = render_input(DATASET_SLOT, "Your data")
    return DataSource(tab.get_study(file.study_id), file) if file else None


def _render_sample_selector(app_state: ViewState) -> DataSource:
    titles = SAMPLE_TITLES | {GENERATOR: "Generate your own (synthetic)"}
    sample_name = widgets.render_select(
        app_state["sample"], "Sample", titles, get_sample_name(), label_visibility="collapsed"
    )
    if app_state["sample"].value is None:
        st.caption("Each method opens on its own sample, until you choose one.")
    study = current_tab.get().get_study(sample_name)
    if sample_name == GENERATOR:
        _render_recipe_controls(study)
    return DataSource(study, sample=sample_name)


def _parse_recipe(reading: ReadingOptions) -> Recipe:
    """Return the recipe in the generator's options, with defaults in place of invalid values."""
    values = {
        field: widgets.match_option(
            reading.get(f"{GENERATOR}.{field}"), choices, getattr(Recipe(), field)
        )
        for field, choices in _RECIPE_CHOICES.items()
    }
    return Recipe(**values)


def _render_recipe_controls(study: Study) -> None:
    recipe = _parse_recipe(study.settings.reading)

    def get_setting(field: str) -> Setting:
        return study.get_option(f"{GENERATOR}.{field}")._replace(value=getattr(recipe, field))

    def render_slider(field: str, label: str, template: str = "{}", help_text: str = "") -> None:
        choices = _RECIPE_CHOICES[field]
        widgets.render_slider(get_setting(field), label, choices, template.format, help=help_text)

    with st.popover("Recipe", icon=":material/tune:", width="stretch"):
        shape_labels = {shape: shape for shape in SHAPES}
        widgets.render_segmented_control(get_setting("shape"), "True shape", shape_labels)
        render_slider("rows", "Rows", "{:,}")
        render_slider("noise", "Noise (SD)")
        render_slider(
            "predictors",
            "Number of predictors",
            help_text="The first has the shape, the next three act in straight lines, and the rest "
            "are noise.",
        )
        render_slider("correlation", "Correlation between predictors")
        render_slider("outliers", "Outliers", "{:.0%}")
        widgets.render_integer_input(get_setting("seed"), "Seed", 0, MAX_SEED)


def load_dataset(source: DataSource, reading: ReadingOptions, slot: str = DATASET_SLOT) -> Dataset:
    """Load a table, from the cache if possible. Raise `DataError` if a file cannot be read.

    slot: the cache slot, whose previous table is released.
    """
    file = source.file
    if not file:
        return _load_sample_dataset(source, reading, slot)
    if file.has_original:
        loading_code = LoadingCode.from_file(file.name, reading)
    else:
        loading_code = LoadingCode.from_archive(file.name, list(reading.get("types", ())))
    return Dataset(source, uploads.read_cached(file, reading, slot), loading_code, reading)


def load_other_reading(source: DataSource, reading: ReadingOptions) -> Dataset:
    """Load a table of `source` without releasing the open one."""
    is_open = reading == source.study.settings.reading
    return load_dataset(source, reading, DATASET_SLOT if is_open else SECONDARY_SLOT)


def _load_sample_dataset(source: DataSource, reading: ReadingOptions, slot: str) -> Dataset:
    sample_name = str(source.sample)
    recipe = _parse_recipe(reading) if sample_name == GENERATOR else None
    categorical_columns = tuple(reading.get("types", ()))
    if recipe:
        cache = current_tab.get().get_or_load(
            f"{GENERATOR} {slot}",
            (recipe, categorical_columns),
            lambda: _generate_sample(recipe, categorical_columns),
        )
    else:
        cache = _load_builtin_sample(sample_name, categorical_columns)
    converted_columns = [name for name in categorical_columns if name in cache.table.frame]
    loading_code = LoadingCode.from_sample(recipe or sample_name, converted_columns)
    return Dataset(source, cache, loading_code, reading, recipe)


def _generate_sample(recipe: Recipe, categorical_columns: tuple[str, ...]) -> ResultCache:
    bytes_per_row = 24 * recipe.predictors + 100  # three floats a cell, and the per-row arrays
    reservation = memory_budget.reserve_memory(recipe.rows * bytes_per_row)
    table = _build_table(recipe.draw(), describe_recipe(recipe), categorical_columns)
    return ResultCache(table, reservation)


@st.cache_resource(max_entries=12, show_spinner=False)
def _load_builtin_sample(sample_name: str, categorical_columns: tuple[str, ...]) -> ResultCache:
    """Return a cache that all users share, so that each fit of a sample is computed only once."""
    # Bypass the memory budget, so that a full server still serves the samples.
    with memory.use_listener(lambda _: None):
        frame = samples.load(sample_name)
        description = samples.SAMPLES[sample_name].description
        return ResultCache(_build_table(frame, description, categorical_columns))


def _build_table(
    frame: pd.DataFrame, description: str, categorical_columns: tuple[str, ...]
) -> Table:
    dtypes = {name: "category" for name in categorical_columns if name in frame}
    return Table(frame.astype(dtypes), (description,))
