"""Conversion of any text to LaTeX that compiles with no package."""

import unicodedata

_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi "
    "Omega"
)
_SYMBOL_NAMES = "times div pm cdot leq geq neq approx infty surd rightarrow"
_MATH_NAMES = dict(zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
_MATH_NAMES |= dict(zip("×÷±·≤≥≠≈∞√→", _SYMBOL_NAMES.split(), strict=True))
_ESCAPES = (
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"[": "{[}", "*": "{*}"}  # either would be parsed as part of the \\ that ends the row above
    | {character: f"$\\{name}$" for character, name in _MATH_NAMES.items()}
    | {character: f"$^{digit}$" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {character: f"$_{digit}$" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True))  # Greek with no command
    | {"−": "$-$", "\N{MICRO SIGN}": r"$\mu$", "°": r"$^\circ$"}
)
# Characters that pdfLaTeX's default encoding typesets from UTF-8: some of their own, and Latin
# letters with these combining accents.
_NATIVE_CHARACTERS = "ßæÆøØœŒłŁı–—‘’“”…€£¥§©®‰"
_NATIVE_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_LAST_NATIVE_LETTER = "ž"


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` literally."""
    return "".join(map(_escape_character, unicodedata.normalize("NFC", text)))


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return " "
    accent = unicodedata.normalize("NFD", character)[-1]
    is_accented_letter = character <= _LAST_NATIVE_LETTER and accent in _NATIVE_ACCENTS
    if character.isascii() or character in _NATIVE_CHARACTERS or is_accented_letter:
        return character
    # XeLaTeX and LuaLaTeX accept any script. Under pdfLaTeX, the code point is shown instead.
    return rf"{{\ifdefined\Umathchar {character}\else [U+{ord(character):04X}]\fi}}"
