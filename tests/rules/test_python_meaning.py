"""Guards mean what Python says they mean: random expressions are evaluated by both."""

import random

import pytest

pytestmark = pytest.mark.slow

BINARY = ["+", "-", "*", "//", "%", "==", "!=", "<", "<=", ">", ">=", "and", "or"]


def number(rng, depth):
    if depth == 0:
        return rng.choice(["0", "1", "2", "3", "7", "1_0", "0x1f", "2.5", ".5", "1e1", "True", "False"])
    a, b, c = (number(rng, rng.randrange(depth)) for _ in range(3))
    op = rng.choice(BINARY)
    forms = [f"{a} {op} {b}", f"({a} {op} {b} {rng.choice(BINARY)} {c})", f"-{a}", f"(not {a})", f"{a} {op} -{b}"]
    forms += [f"({a} {rng.choice(['in', 'not in'])} {sequence(rng)})", f"{sequence(rng)}[{rng.randint(-3, 3)}]"]
    forms += [
        f"({sequence(rng)} {rng.choice(BINARY[5:11])} {sequence(rng)})",
        f"({text(rng)} {rng.choice(['in', '<', '=='])} {text(rng)})",
    ]
    forms += [f"len({sequence(rng)})", f"min({a}, {b}, {c})", f"max({sequence(rng)})", f"float({a})"]
    forms += [f"({a} < float({rng.choice(['inf', '-inf', 'nan', '+2.5'])!r}))"]
    return rng.choice(forms)


def bounds(rng):
    return ":".join(rng.choice(["", "", "1", "2", "-1", "-2", "9"]) for _ in range(rng.randint(2, 3)))


def sequence(rng):
    items = str(tuple(rng.randint(0, 2) for _ in range(rng.randint(0, 4))))
    return rng.choice([items, f"{items}[{bounds(rng)}]", f"({items} + (1,) * 2)"])


def text(rng):
    word = rng.choice(["'float16'", '"bfloat16"', "'f'", "''"])
    return rng.choice([word, f"{word}[{bounds(rng)}]", f"({word} + 'x')"])


def test_guards_agree_with_python(spmdcheck):
    rng = random.Random(0)
    guards, verdicts = [], []
    for _ in range(800):
        expression = number(rng, 3)
        try:
            value = eval(expression)
        except (IndexError, ZeroDivisionError, ValueError):
            guard, verdict = f"({expression}) or True", "vacuous"
        else:
            guard, verdict = f"({expression}) == {value!r}", "holds"
        # Proving a guard vacuous takes a search, so a sample of those will do.
        if verdict == "holds" or verdicts.count("vacuous") < 10:
            guards.append(guard)
            verdicts.append(verdict)
    name = spmdcheck.write("python.rules", "\n".join(f"argsort(R) -> R if {guard}" for guard in guards))
    results = spmdcheck.check(name, "--cases", 1)
    assert [r["rule"] for r, verdict in zip(results, verdicts, strict=True) if r["verdict"] != verdict] == []
