"""Alpha numbers as text."""

import numpy as np

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def show_array(coefficients: np.ndarray) -> str:
    """An array of series, shortened as NumPy shortens arrays."""
    rows = coefficients.reshape(-1, coefficients.shape[-1])
    if coefficients.ndim == 1:
        return _show_number(coefficients)
    places = np.arange(len(rows)).reshape(coefficients.shape[:-1])
    return np.array2string(
        places, separator=", ", formatter={"int": lambda i: _show_number(rows[i])}
    )


def _show_number(coefficients: np.ndarray) -> str:
    if np.isnan(coefficients).any():
        return "nan"
    text = ""
    for power, value in enumerate(coefficients.tolist(), -(len(coefficients) // 2)):
        if value == 0:
            continue
        unit = "" if power == 0 else "α" if power < 0 else "η"
        if abs(power) > 1:
            unit += str(abs(power)).translate(_SUPERSCRIPTS)
        size = f"{abs(value):.6g}"
        sign = (" − " if value < 0 else " + ") if text else ("−" if value < 0 else "")
        text += sign + ("" if size == "1" and unit else size) + unit
    return text or "0"
