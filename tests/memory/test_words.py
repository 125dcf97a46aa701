from tests.memory.test_entries import keys


async def test_any_word_matches_by_its_stem_and_a_rare_one_counts_for_more(ann):
    await ann.remember_all({f"order {n}": "Ordered a desk lamp." for n in range(3)})
    await ann.remember_all({"pet": "Has two running dogs.", "home_town": {"city": "Lyon", "since": 2019}})

    found = await ann.search("Does the dog run past the desk?", limit=2)
    assert (keys(found), "memory.embedding_model" in found.note) == (["pet", "order 2"], True)
    for text in ("town", "CITY", "2019", "lyon's & (!:*' \\ \0"):
        assert keys(await ann.search(text)) == ["home_town"]
    assert keys(await ann.search("the and of")) == keys(await ann.search("?!")) == []


async def test_words_are_found_in_any_script(ann):
    cases = {
        "Préfère le CAFÉ noir": "cafe",
        "Живёт: ЧЕЛЯБИНСК": "челябинск",
        "我喜欢喝绿茶": "她想要茶吗",
        "東京に住んでいます": "東京",
        "ชอบกินข้าวผัด": "ข้าว",
        "서울에서 살아요": "서울",
        "मुझे किताब पसंद है": "किताब",
        "يحب القَهْوَة": "القهوة",
        "Hauptstraße 5": "HAUPTSTRASSE",
        "null\0byte": "byte",
    }
    await ann.remember_all({f"k{n}": text for n, text in enumerate(cases)})
    for text, query in cases.items():
        assert [entry.value for entry in (await ann.search(query)).memories] == [text]


async def test_an_old_memory_with_several_common_words_is_found_among_thousands_with_one(ann):
    await ann.remember("first", "lamp")
    await ann.remember_all({f"early {n}": ("lamp", "desk", "chair")[n % 3] for n in range(900)})
    await ann.remember("wanted", "lamp desk chair")
    for batch in range(3):
        await ann.remember_all({f"late {batch} {n}": ("lamp", "desk", "chair")[n % 3] for n in range(1000)})
    assert keys(await ann.search("chair, desk and lamp"))[0] == "wanted"


async def test_the_largest_value_is_searched(ann):
    await ann.remember("han", "".join(map(chr, range(0x4E00, 0x4E00 + 10_000))))
    await ann.remember("long", "x" * 32_000)
    assert keys(await ann.search("丁七")) == ["han"]
