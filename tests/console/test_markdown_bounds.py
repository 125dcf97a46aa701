from contextvars import copy_context

from threadline_gateway.console.wording import MAX_MARKDOWN, markdown


def test_references_do_not_multiply_an_address():
    text = f"[a]: http://localhost/{'x' * 5000}\n\n{'[a] ' * 1000}"
    assert len(copy_context().run(markdown, text)) < 2 * len(text)


def test_a_page_renders_only_so_much():
    rendered = copy_context().run(lambda: [markdown("*a*".ljust(MAX_MARKDOWN, "b")) for _ in range(5)])
    assert ["<em>" in each for each in rendered] == [True] * 4 + [False]
