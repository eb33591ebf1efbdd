"""Write a return so that it can be told from its neighbours, whatever the scale of the rewards."""


def format_return(value: float) -> str:
    """To three significant digits, and at least one decimal: 0.961, 21.4, 500.0, -1234.6."""
    if 10 <= abs(value) < 1e15:
        return f"{value:.1f}"
    return repr(float(f"{value:z.3g}"))
