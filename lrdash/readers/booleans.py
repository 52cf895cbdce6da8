"""The lowercase labels of a yes/no value, in several languages."""

_LABEL_PAIRS = (
    ("yes", "no"),
    ("true", "false"),
    ("ja", "nein"),
    ("wahr", "falsch"),
    ("oui", "non"),
    ("vrai", "faux"),
    ("sí", "no"),
    ("si", "no"),
    ("sim", "não"),
    ("是", "否"),
    ("y", "n"),
    ("t", "f"),
)

TRUE_LABELS = frozenset(label for label, _ in _LABEL_PAIRS)
FALSE_LABELS = frozenset(label for _, label in _LABEL_PAIRS)
