"""A calculator that reads an expression as a tree and never runs it as code.

Agent("clerk", tools=[calculate])
"""

import ast
import math
import operator
from collections.abc import Callable

from threadline import tool

# Together these bound the work: a few hundred operations, each on numbers of at most a thousand digits or so.
MAX_CHARACTERS = 500
MAX_BITS = 4096

Number = int | float


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        if (base.bit_length() - 1) * exponent > MAX_BITS:  # Known beforehand, since 9**9**9 would take minutes.
            raise OverflowError
        return int(base**exponent)
    return math.pow(base, exponent)


def _round(number: Number, digits: int = 0) -> Number:
    if abs(digits) > MAX_BITS:  # Python would work out 10**digits.
        raise OverflowError
    return round(number, digits or None)


OPERATORS: dict[type[ast.AST], Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "floor", "ceil")},
}
CONSTANTS = {"pi": math.pi, "e": math.e}


@tool(read_only=True)
def calculate(expression: str) -> Number:
    """Work out an arithmetic expression.

    Args:
        expression: Such as (2 + 3) ** 2 / sqrt(16). It may use + - * / // % **, pi, e, abs, min, max, round, sqrt,
            exp, log, log10, sin, cos, tan, floor and ceil.
    """
    if len(expression) > MAX_CHARACTERS:
        raise ValueError(f"The expression is over {MAX_CHARACTERS} characters. Work it out in parts.")
    try:
        return _value(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, TypeError) as error:
        raise ValueError(f"That is not arithmetic: {error}. Write it like 2 * (3 + 4).") from None
    except RecursionError:
        raise ValueError("The expression nests too deeply. Work it out in parts.") from None
    except ZeroDivisionError:
        raise ValueError("The expression divides by zero.") from None
    except OverflowError:
        raise ValueError("A number in the calculation is too large.") from None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            result = number
        case ast.Name(id=name) if name in CONSTANTS:
            result = CONSTANTS[name]
        case ast.UnaryOp(op=op) if type(op) in OPERATORS:
            result = OPERATORS[type(op)](_value(node.operand))
        case ast.BinOp(op=op) if type(op) in OPERATORS:
            result = OPERATORS[type(op)](_value(node.left), _value(node.right))
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
            result = FUNCTIONS[name](*map(_value, node.args))
        case _:
            known = ", ".join(["numbers", "+ - * / // % **", *CONSTANTS, *FUNCTIONS])
            raise ValueError(f"{ast.unparse(node)} is not supported. Use {known}.")
    if result.bit_length() > MAX_BITS if isinstance(result, int) else not math.isfinite(result):
        raise OverflowError
    return result
