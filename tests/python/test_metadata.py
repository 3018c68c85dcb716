"""What becomes of Python objects in metadata."""

import json
import math
from pathlib import Path

import pytest
from product import exported, record_python, rows, strict_json, value


def recorded(expression, prelude=""):
    record_python(f"import numpy as np\n{prelude}\nhoptrace.mark('m', metadata={expression})")
    strict_json(value("SELECT metadata FROM events"))
    return exported("trace.db")[-1]["metadata"]


def summary(shape, dtype, type="ndarray", device="cpu"):
    return {
        "__tensor_summary__": True,
        "type": type,
        "shape": shape,
        "dtype": dtype,
        "device": device,
    }


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{'a': {'b': [1, (2.5, None), True]}}", {"a": {"b": [1, [2.5, None], True]}}),
        (
            "{'n': [10**40, -10**40, 2**64 - 1, -2**63]}",
            {"n": [10**40, -(10**40), 2**64 - 1, -(2**63)]},
        ),
        ("{'n': [np.int64(3), np.uint64(2**63), np.bool_(1)]}", {"n": [3, 2**63, True]}),
        ("{'n': [np.float32(.5), np.float16(2), np.longdouble(3)]}", {"n": [0.5, 2.0, 3.0]}),
        ("{'n': [np.str_('x'), 1.0, 5e-324]}", {"n": ["x", 1.0, 5e-324]}),
        ("{'a': np.zeros((2, 3), 'f4')}", {"a": summary([2, 3], "float32")}),
        ("{'a': [np.array(7)]}", {"a": [summary([], "int64")]}),
        ("{'a': np.broadcast_to(0., (10**6, 10**6))}", {"a": summary([10**6, 10**6], "float64")}),
        (
            "{1: 'a', None: 'b', 2.5: 'c', (1, 2): 'd'}",
            {"1": "a", "null": "b", "2.5": "c", "(1, 2)": "d"},
        ),
        (
            "{'o': [b'\\xff', {1}, 1j, np.ndarray]}",
            {"o": ["b'\\xff'", "{1}", "1j", "<class 'numpy.ndarray'>"]},
        ),
        ("{'s': 'é\\0\"\\n\\U0001f642\\udc80'}", {"s": 'é\0"\n\U0001f642\\udc80'}),
        ("[1, 2]", {"value": [1, 2]}),
        ("__import__('types').MappingProxyType({'a': 1})", {"a": 1}),
    ],
)
def test_a_value_is_stored_as_json(expression, expected):
    assert json.dumps(recorded(expression)) == json.dumps(expected)


def test_what_is_not_finite_is_null_in_sql_and_itself_in_an_export():
    nan, *infinities = recorded("{'v': [np.nan, np.inf, np.float32('-inf')], 'n': 1}")["v"]
    assert math.isnan(nan)
    assert infinities == [math.inf, -math.inf]
    assert rows(
        "SELECT json_extract(metadata, '$.v'), json_extract(metadata, '$.n') FROM events"
    ) == [("[null,null,null]", 1)]


def test_a_tensor_is_never_asked_for_its_data():
    prelude = """
class Tensor:
    shape, dtype, device = (8, 2), "torch.bfloat16", "cuda:3"
    def fetch(self, *_):
        __import__("os").abort()
    __repr__ = __str__ = __float__ = __iter__ = __array__ = item = tolist = cpu = fetch
"""
    expected = summary([8, 2], "torch.bfloat16", "Tensor", "cuda:3")
    assert recorded("{'t': Tensor()}", prelude) == {"t": expected}


def test_a_repr_may_fail_record_or_change_the_dict():
    prelude = """
class Broken:
    def __repr__(self):
        raise RuntimeError
class Meddler:
    def __repr__(self):
        hoptrace.mark("nested", metadata={"n": 1}, timestamp_ns=1)
        metadata.clear()
        return "meddler"
metadata = {"a": Broken(), "b": Meddler(), "c": 3}
"""
    record_python(prelude + "hoptrace.mark('m', metadata=metadata)")
    assert [line["metadata"] for line in exported("trace.db")] == [
        {"n": 1},
        {"a": "<unprintable Broken>", "b": "meddler"},
    ]


def test_ctrl_c_inside_a_repr_is_not_swallowed():
    output = record_python("""
        class Slow:
            def __repr__(self):
                raise KeyboardInterrupt
        try:
            with hoptrace.span("s", metadata={"o": Slow()}):
                print("ran")
        except KeyboardInterrupt:
            print("interrupted")
    """).stdout
    assert output == "interrupted\n"
    assert value("SELECT count(duration_ns) FROM spans") == 1


@pytest.mark.parametrize(
    "huge",
    [
        "'é' * 10**6",
        "list(range(10**6))",
        "{n: [n] for n in range(10**5)}",
        "bytes(10**7)",
        "[np.zeros(1)] * 10**4",
        "10**5000",
        "loop",
    ],
)
def test_oversized_metadata_is_cut_and_marked_and_later_keys_survive(huge):
    metadata = recorded(
        f"{{'before': 1, 'huge': {huge}, 'after': 2}}", "loop = []; loop += [loop, {'x': loop}]"
    )
    assert metadata.pop("huge")
    assert metadata == {"before": 1, "after": 2, "__truncated__": True}


def test_large_metadata_within_the_limit_is_whole():
    assert recorded("{'prompt': 'x' * 50_000, 'n': 1}") == {"prompt": "x" * 50_000, "n": 1}


def test_metadata_that_never_recurs_is_all_kept():
    record_python("""
        for n in range(2000):
            hoptrace.sent("b", n, stage="a", request_id="r", metadata={"score": n / 7})
            hoptrace.received("a", n, stage="b", request_id="r")
    """)
    scores = [line["metadata"].get("score") for line in exported("trace.db", "--stage=a")]
    assert scores == [n / 7 for n in range(2000)]
    assert value("SELECT count(DISTINCT chunk_id) FROM hops") == 2000


def test_flat_metadata_is_the_same_at_every_size():
    scalars = {"i": -(2**63), "f": 0.5, "t": True, "n": False, "z": None, "e": ""}
    cases = [{"k" * size: 2**62, **scalars} for size in range(600)]
    cases += [{**scalars, "text": "0123456789"[: size % 11] + "x" * size} for size in range(600)]
    cases += [{**scalars, "last": last} for last in (2**63, "é", [1])]
    cases += [{str(n): n for n in range(count)} for count in range(150)]
    Path("cases.json").write_text(json.dumps(cases))
    record_python("""
        import json, pathlib
        for n, case in enumerate(json.loads(pathlib.Path("cases.json").read_text())):
            hoptrace.mark("m", metadata=case, timestamp_ns=n + 1)
    """)
    assert json.dumps([line["metadata"] for line in exported("trace.db")]) == json.dumps(cases)
