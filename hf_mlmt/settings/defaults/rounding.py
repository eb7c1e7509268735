"""The precision of the values that the defaults choose or measure."""


def two_digits(number: float) -> float:
    """Round a value to two significant digits, as a recipe shows it."""
    return float(f"{number:.2g}")
