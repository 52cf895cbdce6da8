"""Print results as Markdown tables."""


def format_duration(seconds: float) -> str:
    """Return `seconds` to three significant digits, in milliseconds if it is below 1."""
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{1000 * seconds:.3g} ms"


def print_header(*labels: str) -> None:
    """Start a table with one column for each of `labels`."""
    print_row(*labels)
    print("|" + "---|" * len(labels))


def print_row(*cells: object) -> None:
    """Print `cells` as one row of the current table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
