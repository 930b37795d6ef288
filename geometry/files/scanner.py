"""Lines of decimal numbers, read by a compiled loop. Each is the double that Python's `float` gives."""

from fractions import Fraction
from typing import Any

import numba
import numpy as np

from ..compiled import compiled

_TAB, _END, _BLANK, _PLUS, _MINUS, _POINT, _SLASH, _ZERO, _E = b"\t\n +-./0e"
_REACH = 250  # of the exponent, within which no term below overflows or loses digits
_POWERS = [Fraction(10) ** k for k in range(-_REACH, _REACH + 1)]
_TENS = np.array([(float(p), float(p - Fraction(float(p)))) for p in _POWERS])  # each as a sum of two doubles

_inline = numba.njit(_nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]
_intrinsic: Any = numba.extending.intrinsic


@_intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, terms: builder.fma(*terms)


@_inline
def _byte(text: np.ndarray, at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # A signed index would be tested for counting from the end.


@_inline
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    """±1, and where the digits start. Without a branch, which the signs of coordinates would defeat."""
    minus = _byte(text, at) == _MINUS
    return 1 - 2 * minus, at + (minus | (_byte(text, at) == _PLUS))


@_inline
def _number(text: np.ndarray, at: int) -> tuple[float, int]:
    """The number that starts here, and its end. NaN if there is none, or its nearest double is in doubt."""
    sign, at = _sign(text, at)
    head, rest, unit, power, point, start = 0, 0.0, 1.0, 0, 0, at  # It is (head + rest) · 10^power.
    while True:
        digit = _byte(text, at) - _ZERO
        if digit >= 0 and digit <= 9:
            if head < 10**14:
                head, power = 10 * head + digit, power - point
            else:
                unit *= 0.1
                rest, power = rest + digit * unit, power + 1 - point
        elif digit == _POINT - _ZERO and not point:
            point = 1
        else:
            break
        at += 1
    valid = at > start + point
    if _byte(text, at) | 32 == _E:
        way, at = _sign(text, at + 1)
        exponent, start = 0, at
        while _byte(text, at) >= _ZERO and _byte(text, at) <= _ZERO + 9 and exponent <= _REACH:
            at, exponent = at + 1, 10 * exponent + _byte(text, at) - _ZERO
        valid, power = valid and at > start, power + way * exponent
    if not valid or abs(power) > _REACH:
        return np.nan, at
    high, low = _TENS[power + _REACH, 0], _TENS[power + _REACH, 1]
    value = head * high
    tail, doubt = _fma(float(head), high, -value) + head * low + rest * high, value * 2.0**-90
    above, below = value + (tail + doubt), value + (tail - doubt)
    return sign * above if above == below else np.nan, at


@compiled
def scan(text: np.ndarray, keyword: np.ndarray, separator: int, slashes: bool) -> Any:
    """The values and sizes that `numerals.parse_statements` gives, or None if anything needs a closer look.

    The bytes of `text` must end with a line end, at which every loop stops.
    """
    values, sizes = np.empty(len(text) // 2), np.empty(len(text) // 2, np.int64)
    at = count = rows = 0
    while at < len(text):
        first, matched = count, 0
        while _byte(text, at) == _BLANK:
            at += 1
        while matched < len(keyword) and _byte(text, at) == keyword[matched]:
            at, matched = at + 1, matched + 1
        if matched < len(keyword) or (matched and _byte(text, at) not in (_BLANK, _END)):
            while _byte(text, at) != _END:
                at += 1
        else:
            while _byte(text, at) != _END:
                if _byte(text, at) == _BLANK:
                    at += 1
                    continue
                values[count], at = _number(text, at)
                if slashes and _byte(text, at) == _SLASH:
                    while _byte(text, at) > _BLANK:
                        at += 1
                if np.isnan(values[count]) or _byte(text, at) not in (separator, _END):
                    return None  # An exception would leak the arrays.
                at, count = at + (_byte(text, at) == separator), count + 1
            if count > first or matched:
                sizes[rows], rows = count - first, rows + 1
        at += 1
    return values[:count].copy(), sizes[:rows].copy()
