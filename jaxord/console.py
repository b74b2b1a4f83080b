"""Text that can be printed where the stream has few characters, as when Windows redirects it."""

import sys

_PLAIN = {
    "α": "alpha",
    "β": "beta",
    "γ": "gamma",
    "δ": "delta",
    "θ": "theta",
    "λ": "lambda",
    "φ": "phi",
    "χ": "chi",
    "Φ": "Phi",
    "Σ": "Sum ",
    "∝": "~",
    "²": "2",
    "×": "x",
    "·": "*",
    "≤": "<=",
    "≥": ">=",
    "−": "-",
    "–": "-",
    "…": "...",
    "∞": "inf",
    "±": "+/-",
    "′": "'",
}


def for_console(text: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lost = {sign for sign in set(text) if not sign.encode(encoding, "ignore")}
    return text.translate({ord(sign): _PLAIN.get(sign, "?") for sign in lost}) if lost else text
