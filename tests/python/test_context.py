"""Stage, request and span parents under asyncio, threads and decorators."""

import pytest
from product import column, record_python, rows

FAMILY = """
    SELECT s.name, p.name FROM spans s LEFT JOIN spans p ON p.id = s.parent_id ORDER BY s.start_ns
"""
STRANGERS = """
    SELECT count(*), count(p.id), sum(s.request_id = p.request_id AND s.stage = p.stage),
           sum(s.request_id = json_extract(s.metadata, '$.n'))
    FROM spans s LEFT JOIN spans p ON p.id = s.parent_id WHERE s.name = 'inner'
"""


def test_interleaved_tasks_keep_their_own_context():
    record_python("""
        import asyncio
        shared = hoptrace.stage("shared")
        async def handle(n):
            with hoptrace.stage(f"s{n % 3}"), hoptrace.request(n), hoptrace.span("outer"):
                for _ in range(3):
                    await asyncio.sleep(n % 4 / 1000)
                    with hoptrace.span("inner", metadata={"n": str(n)}):
                        with shared:
                            await asyncio.sleep(n % 3 / 1000)
            hoptrace.mark("after")
        async def main():
            await asyncio.gather(*map(handle, range(30)))
        asyncio.run(main())
    """)
    assert rows(STRANGERS) == [(90, 90, 90, 90)]
    assert column("SELECT DISTINCT parent_id FROM spans WHERE name = 'outer'") == [None]
    assert rows("SELECT DISTINCT stage, request_id FROM events") == [("unknown", None)]


def test_threads_keep_their_own_context():
    record_python("""
        import sys, threading
        sys.setswitchinterval(1e-6)
        def handle(n):
            with hoptrace.stage(f"s{n}"), hoptrace.request(n), hoptrace.span("outer"):
                for _ in range(500):
                    with hoptrace.span("inner", metadata={"n": str(n)}):
                        pass
        threads = [threading.Thread(target=handle, args=(n,)) for n in range(8)]
        for thread in threads:
            thread.start()
    """)
    assert rows(STRANGERS) == [(4000, 4000, 4000, 4000)]


def test_a_task_that_outlives_its_span_falls_back_to_the_open_ancestor():
    record_python("""
        import asyncio
        async def child():
            with hoptrace.span("early"):
                await asyncio.sleep(0.01)
            with hoptrace.span("late"):
                await asyncio.to_thread(hoptrace.span("in thread")(lambda: None))
        async def main():
            with hoptrace.span("root"):
                with hoptrace.span("spawner"):
                    task = asyncio.create_task(child())
                    await asyncio.sleep(0)
                await task
        asyncio.run(main())
    """)
    assert rows(FAMILY) == [
        ("root", None),
        ("spawner", "root"),
        ("early", "spawner"),
        ("late", "root"),
        ("in thread", "late"),
    ]


def test_decorated_functions_keep_their_nature_and_are_timed_to_their_end():
    record_python("""
        import asyncio, inspect, time
        @hoptrace.span
        def plain(a, *, b):
            "doc"
            time.sleep(0.02)
            return a + b
        @hoptrace.span("coroutine", items=2)
        async def coroutine():
            await asyncio.sleep(0.02)
            return 1
        @hoptrace.span("generator")
        def generator():
            try:
                heard = yield 1
                yield heard
            except KeyError:
                yield "caught"
            time.sleep(0.02)
            return "done"
        @hoptrace.span("stream")
        async def stream():
            yield (yield 1)
            await asyncio.sleep(0.02)
        class Model:
            @hoptrace.span()
            @staticmethod
            def static():
                time.sleep(0.02)

        assert (plain(1, b=2), plain.__doc__, plain.__name__) == (3, "doc", "plain")
        assert inspect.iscoroutinefunction(coroutine) and asyncio.run(coroutine()) == 1
        assert inspect.isgeneratorfunction(generator) and inspect.isasyncgenfunction(stream)
        g = generator()
        assert (next(g), g.send("hi"), g.throw(KeyError())) == (1, "hi", "caught")
        try:
            next(g)
        except StopIteration as stop:
            assert stop.value == "done"
        async def consume():
            s = stream()
            assert (await anext(s), await s.asend("hi"), await anext(s, None)) == (1, "hi", None)
        asyncio.run(consume())
        Model().static()
    """)
    assert rows("SELECT name, items, duration_ns >= 20e6, metadata FROM spans") == [
        ("plain", None, 1, "{}"),
        ("coroutine", 2, 1, "{}"),
        ("generator", None, 1, "{}"),
        ("stream", None, 1, "{}"),
        ("Model.static", None, 1, "{}"),
    ]


def test_a_suspended_generator_is_not_its_consumers_parent():
    record_python("""
        import asyncio
        @hoptrace.span("generator")
        def generator():
            with hoptrace.span("held"):
                yield
                with hoptrace.span("produce"):
                    pass
                yield
        @hoptrace.span("stream")
        async def stream():
            yield
            with hoptrace.span("produce"):
                await asyncio.sleep(0)
        async def consume():
            async for _ in stream():
                with hoptrace.span("consume"):
                    pass
        with hoptrace.span("root"):
            g = generator()
            for _ in range(2):
                next(g)
                with hoptrace.span("consume"):
                    pass
            g.close()
            asyncio.run(consume())
    """)
    assert rows(FAMILY) == [
        ("root", None),
        ("generator", "root"),
        ("held", "generator"),
        ("consume", "root"),
        ("produce", "held"),
        ("consume", "root"),
        ("stream", "root"),
        ("consume", "root"),
        ("produce", "stream"),
    ]
    assert rows("SELECT DISTINCT duration_ns IS NULL, metadata FROM spans") == [(0, "{}")]


def test_a_span_object_can_be_entered_again_and_passes_exceptions_on():
    record_python("""
        import contextlib
        span = hoptrace.span("again")
        try:
            with span, contextlib.ExitStack() as stack:
                stack.enter_context(span)
                raise KeyError
        except KeyError:
            with span:
                pass
    """)
    assert rows("SELECT id, parent_id, duration_ns >= 0, metadata FROM spans") == [
        (1, None, 1, '{"exception":"KeyError"}'),
        (2, 1, 1, '{"exception":"KeyError"}'),
        (3, None, 1, "{}"),
    ]


def test_a_decorated_generator_keeps_its_request_and_stage_to_itself():
    record_python("""
        @hoptrace.span
        def stream(name):
            with hoptrace.request(name), hoptrace.stage(name):
                for _ in range(2):
                    hoptrace.mark(name)
                    yield
        for _ in zip(stream("a"), stream("b")):
            hoptrace.mark("consumer")
        hoptrace.mark("consumer")
    """)
    assert rows("SELECT DISTINCT event_name, request_id, stage FROM events ORDER BY 1") == [
        ("a", "a", "a"),
        ("b", "b", "b"),
        ("consumer", None, "unknown"),
    ]


def test_a_decorated_generator_holds_no_item_and_closes_cleanly_with_the_loop():
    result = record_python("""
        import asyncio, weakref
        class Item:
            pass
        @hoptrace.span
        def items():
            yield Item()
        generator = items()
        assert weakref.ref(next(generator))() is None
        @hoptrace.span
        async def stream():
            try:
                yield
            finally:
                await asyncio.sleep(0.01)
                print("closed")
        kept = stream()
        async def main():
            await anext(kept)
        asyncio.run(main())
    """)
    assert result.stdout == "closed\n"
    assert "Error" not in result.stderr


def test_tasks_that_share_a_span_object_end_their_own_entries():
    record_python("""
        import asyncio
        span = hoptrace.span("shared")
        async def hold(name, until):
            with hoptrace.request(name), span:
                await asyncio.sleep(until)
        async def main():
            await asyncio.gather(hold("first", 0.01), hold("second", 0.05))
        asyncio.run(main())
    """)
    assert column("SELECT request_id FROM spans ORDER BY start_ns + duration_ns") == [
        "first",
        "second",
    ]


def test_a_cycle_through_an_open_span_is_collected():
    record_python("""
        import gc, weakref
        class Owner:
            def run(self):
                with hoptrace.span("s", metadata={"owner": self}):
                    yield
        owner = Owner()
        owner.generator = owner.run()
        next(owner.generator)
        alive = weakref.ref(owner)
        del owner
        gc.collect()
        assert alive() is None
    """)
    assert column("SELECT duration_ns >= 0 FROM spans") == [1]


@pytest.mark.parametrize("other_variables", [0, 5, 300])
def test_a_copied_context_keeps_the_parent_that_it_was_copied_with(other_variables):
    """The model keeps its chain in a variable that it sets at every entry."""
    record_python(f"""
        import contextvars, random
        random.seed(1)
        others = [contextvars.ContextVar(str(n)) for n in range({other_variables} + 1)]
        for variable in others[1:]:
            variable.set(None)
        model = contextvars.ContextVar("model", default=())
        contexts = [(contextvars.copy_context(), contextvars.Context())]
        entered = {{}}
        for n in range(5000):
            context, twin = random.choice(contexts)
            action = random.random()
            if action < 0.45:
                chain = tuple(name for name in twin.run(model.get) if name in entered)
                span = hoptrace.span(n, metadata={{"parent": chain[-1] if chain else None}})
                entered[n] = context.run(span.__enter__)
                twin.run(model.set, (*chain, n))
            elif action < 0.9 and entered:
                entered.pop(random.choice(list(entered))).__exit__(None, None, None)
            elif action < 0.95:
                context.run(random.choice(others).set, n)
            else:
                contexts = [*random.sample(contexts, min(len(contexts), 2))]
                contexts.append((context.copy(), twin.copy()))
    """)
    found = rows(
        "SELECT CAST(p.name AS INT), json_extract(s.metadata, '$.parent') "
        "FROM spans s LEFT JOIN spans p ON p.id = s.parent_id"
    )
    assert sum(parent is not None for parent, _ in found) > 1000
    assert [pair for pair in found if pair[0] != pair[1]] == []


def test_spans_set_no_variable_in_a_context_that_nothing_shares():
    output = record_python("""
        import contextvars
        from hoptrace._core import current_span
        for variable in [contextvars.ContextVar(str(n)) for n in range(100)]:
            variable.set(None)
        with hoptrace.span("outer"):
            first = id(current_span.get())
            with hoptrace.span("inner"):
                print(id(current_span.get()) == first)
            copy = contextvars.copy_context()
            with hoptrace.span("inner"):
                print(id(current_span.get()) == first)
    """).stdout
    assert output.split() == ["True", "False"]
