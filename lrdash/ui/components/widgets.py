"""Widgets bound to a `Setting`: each displays the setting's value and writes changes back.

A stored value can be stale or come from a link, so each widget validates it and falls back to a
default. The value that a widget returns is that validated value. In every function,
`widget_options` are passed on to the Streamlit element.
"""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import streamlit as st

from lrdash.readers import read_table
from lrdash.ui.components.display import escape_markdown
from lrdash.ui.state import tab_state
from lrdash.ui.state.binding import BUTTON_SIGNATURE, BoundWidget, Setting
from lrdash.utils.arrays import make_slices
from lrdash.utils.errors import DataError, ParameterError
from lrdash.utils.formatting import abbreviate_common_prefixes

T = TypeVar("T")

MAX_OPTION_LABEL_LENGTH = 28  # longer labels that share a prefix are abbreviated


def bind_widget(
    setting: Setting, value: Any, signature: object = None, **conversions: Any
) -> BoundWidget:
    """Register a widget for `setting` in the current tab, and return its key and state.

    value: the validated value to display, which replaces `setting.value`.
    signature: anything else that defines the widget, such as its options. A change of signature
        creates a new widget.
    conversions: `serialize` and `deserialize`, if the widget's value differs from the setting's.
    """
    bindings = tab_state.current_tab.get().bindings
    return bindings.bind_widget(setting._replace(value=value), signature, **conversions)


def is_number(value: Any, low: float = -1e300, high: float = 1e300) -> bool:
    """Return whether `value` is an int or a float, but not a bool, from `low` to `high`."""
    return type(value) in (int, float) and low <= value <= high


def match_option(value: Any, options: Sequence[T], default: T) -> T:
    """Return the element of `options` that equals `value`, or else the one that equals `default`.

    The result has the option's type, even if `value` is an equal value of another type.
    """
    return options[options.index(value if value in options else default)]


def parse_number(text: str) -> float | None:
    """Parse `text` as a cell of a file, so that "15,5" is 15.5. Return None if it is blank."""
    if not text.strip():
        return None
    with suppress(DataError):
        file = io.BytesIO(f"value\n{text}".encode(errors="replace"))
        table = read_table(file, separator="\t", header_row=1, types={"value": "number"})
        value = float(table.frame["value"].iloc[0])
        if is_number(value):
            return value
    raise DataError(f'"{text}" is not a number, so it was not used.')


def make_input_error(label: str, problem: str) -> DataError:
    """Return the error for invalid input in the control whose plain-text label is `label`."""
    return DataError(f'In "{label}", {problem}')


@contextmanager
def label_input_errors(label: str, parameter: str | None = None) -> Iterator[None]:
    """Start the message of a `DataError` that the block raises with a control's `label`.

    parameter: the API keyword that the control sets. A `ParameterError` for any other keyword
        propagates unchanged, since it is about another control.
    """
    try:
        yield
    except ParameterError as error:
        if error.parameter != parameter:
            raise
        raise make_input_error(label, f"{error.value_text} {error.problem}") from error
    except DataError as error:
        raise make_input_error(label, str(error)) from error


def render_button(
    label: str, on_click: Callable[[], None], key_prefix: str = "", **widget_options: Any
) -> None:
    """Render a button whose `on_click` is called at the start of the next run.

    key_prefix: distinguishes buttons that have the same label.
    """
    setting = Setting(f"{key_prefix}: {label}", None, lambda _: on_click())
    key = bind_widget(setting, None, BUTTON_SIGNATURE).key
    clicked_keys = tab_state.current_tab.get().bindings.clicked_keys
    st.button(label, key, on_click=clicked_keys.append, args=[key], **widget_options)


def _make_option_labels(options: Sequence[T] | Mapping[T, str]) -> dict[T, str]:
    if isinstance(options, Mapping):
        labels = dict(options)
    else:
        labels = {option: str(option) for option in options}
    abbreviations = abbreviate_common_prefixes(labels.values(), MAX_OPTION_LABEL_LENGTH)
    if abbreviations:
        labels = {option: abbreviations.get(label, label) for option, label in labels.items()}
    return labels


def _resolve_choice(setting: Setting, choices: list[T], default: T | None) -> T:
    return match_option(setting.value, choices, choices[0] if default is None else default)


def render_select(
    setting: Setting,
    label: str,
    options: Sequence[T] | Mapping[T, str],
    default: T | None = None,
    **widget_options: Any,
) -> T:
    """Render a select box, and return the selected option.

    options: the options, or a mapping from each option to its label.
    default: the option for an invalid or unset value. None means the first option.
    """
    choices = list(options)
    value = _resolve_choice(setting, choices, default)
    get_label: Callable[[T], Any] = _make_option_labels(options).get
    st.selectbox(
        label,
        choices,
        choices.index(value),
        key=bind_widget(setting, value, options).key,
        format_func=get_label,
        **widget_options,
    )
    return value


def render_pagination(
    setting: Setting,
    label: str,
    items: Sequence[T],
    page_size: int,
    format_page: Callable[[slice], str],
    **widget_options: Any,
) -> Sequence[T]:
    """Render a select box if `items` need several pages, and return those of the open page.

    format_page: returns the label of the page that has this slice of `items`.
    """
    if len(items) <= page_size:
        return items
    labels = {page.start: format_page(page) for page in make_slices(len(items), page_size)}
    offset = render_select(setting, label, labels, **widget_options)
    return items[offset : offset + page_size]


def render_segmented_control(
    setting: Setting,
    label: str,
    options: Mapping[T, str],
    default: T | None = None,
    **widget_options: Any,
) -> T:
    """Render a segmented control, with the same parameters and result as `render_select`."""
    choices = list(options)
    value = _resolve_choice(setting, choices, default)
    get_label: Callable[[T], Any] = _make_option_labels(options).get
    widget_options.setdefault("width", "stretch")
    st.segmented_control(
        label,
        choices,
        default=value,
        required=True,
        key=bind_widget(setting, value, options).key,
        format_func=get_label,
        **widget_options,
    )
    return value


def render_multiselect(
    setting: Setting, label: str, options: Sequence[T] | Mapping[T, str], **widget_options: Any
) -> list[T]:
    """Render a multiselect, and return the selected options in the order of `options`.

    options: strings or tuples, or a mapping from each to its label.
    """

    def match_options(values: Any) -> list[T]:
        if not isinstance(values, list | tuple):
            return []
        # A link can supply any JSON value, such as the number 2020 for the name "2020".
        selected = {value if isinstance(value, tuple) else str(value) for value in values}
        return [option for option in options if option in selected]

    widget = bind_widget(setting, match_options(setting.value), options, deserialize=match_options)
    st.multiselect(
        label,
        list(options),
        widget.widget_value,
        format_func=_make_option_labels(options).__getitem__,
        key=widget.key,
        **widget_options,
    )
    return match_options(setting.value)


def render_slider(
    setting: Setting,
    label: str,
    options: Sequence[Any],
    format_value: Callable[[Any], str],
    **widget_options: Any,
) -> None:
    """Render a slider over `options`, unless there is only one value to choose.

    The slider also includes its initial value, so that the user can always return to it.
    """
    widget = bind_widget(setting, setting.value, [format_value(option) for option in options])
    # Streamlit identifies options by their labels, so keep one value for each label.
    candidates = [*options, widget.initial_value, widget.widget_value]
    value_by_label = {format_value(value): value for value in candidates}
    values = sorted(value_by_label.values())
    if len(values) > 1:
        st.select_slider(
            label, values, widget.widget_value, format_value, widget.key, **widget_options
        )


def render_option_slider(
    setting: Setting,
    label: str,
    options: Sequence[T],
    default: T,
    format_value: Callable[[Any], str] = str,
    **widget_options: Any,
) -> T:
    """Render a slider whose value must be one of `options`, and return that value."""
    value = match_option(setting.value, options, default)
    render_slider(setting._replace(value=value), label, options, format_value, **widget_options)
    return value


def render_toggle(
    setting: Setting, label: str, default: bool = False, **widget_options: Any
) -> bool:
    """Render a toggle, and return whether it is on."""
    value = match_option(setting.value, [False, True], default)
    st.toggle(label, value, bind_widget(setting, value).key, **widget_options)
    return value


def render_integer_input(
    setting: Setting,
    label: str,
    low: int,
    high: int,
    default: int | None = None,
    **widget_options: Any,
) -> int:
    """Render an input for an integer from `low` to `high`, and return it.

    default: the result for an invalid or unset value. None means `low`.
    """
    value = low if default is None else default
    if is_number(setting.value, low, high):
        value = int(setting.value)
    key = bind_widget(setting, value).key
    st.number_input(label, low, high, value, step=1, key=key, **widget_options)
    return value


def render_text_input(setting: Setting, label: str, **widget_options: Any) -> str:
    """Render a text input for a string setting, and return the string."""
    value = setting.value if isinstance(setting.value, str) else ""
    widget = bind_widget(setting, value)
    st.text_input(label, widget.widget_value, key=widget.key, **widget_options)
    return value


def render_parsed_input(
    setting: Setting,
    label: str,
    parse_text: Callable[[str], Any],
    format_value: Callable[[Any], str],
    **widget_options: Any,
) -> None:
    """Render a text input for a setting that is not a string.

    label: plain text, which this function escapes.
    parse_text: converts the typed text to a value. To reject the text, it raises a `DataError`
        whose message continues the sentence 'In "<label>", ...'.
    """

    def parse_input(text: str) -> Any:
        with label_input_errors(label):
            return parse_text(text)

    widget = bind_widget(setting, setting.value, serialize=format_value, deserialize=parse_input)
    st.text_input(escape_markdown(label), widget.widget_value, key=widget.key, **widget_options)


def render_number_input(
    setting: Setting,
    label: str,
    default: float | None = None,
    parse_text: Callable[[str], float | None] = parse_number,
    format_value: Callable[[float], str] = "{:.15g}".format,
    **widget_options: Any,
) -> float | None:
    """Render an input for an optional number, and return the number or `default`.

    It is a text input, because a browser's number input silently drops a decimal comma.
    `label` and `parse_text` are as in `render_parsed_input`.
    """

    def format_optional(number: float | None) -> str:
        return "" if number is None else format_value(number)

    value = float(setting.value) if is_number(setting.value) else default
    render_parsed_input(
        setting._replace(value=value), label, parse_text, format_optional, **widget_options
    )
    return value


def render_tabs(setting: Setting, labels: Mapping[str, str]) -> tuple[str, Any]:
    """Render lazy tabs, and return the open tab's id and container. Only that tab needs content.

    labels: the label of each tab, by id. The first tab is the default.
    """
    tab_ids = list(labels)
    open_id = match_option(setting.value, tab_ids, tab_ids[0])
    # Streamlit reports the open tab by its label, whereas the setting stores the id.
    id_by_label = {label: tab_id for tab_id, label in labels.items()}
    # Streamlit treats tabs on another page, or with another default, as a different widget.
    signature = (tab_state.current_tab.get().page, labels)
    widget = bind_widget(
        setting, open_id, signature, serialize=labels.get, deserialize=id_by_label.get
    )
    containers = st.tabs(
        list(id_by_label), default=widget.initial_value, key=widget.key, on_change="rerun"
    )
    return open_id, containers[tab_ids.index(open_id)]
