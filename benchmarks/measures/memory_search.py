"""Search by words and meaning, in one large scope and in a small one beside it."""

import asyncio
import itertools
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import quantiles

import msgspec
import numpy as np
from aiohttp import web

from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import running_in, scalar, scratch_folder
from benchmarks.task import require
from threadline.memory.memories import Memories
from threadline.memory.requests import MAX_WRITE

VOCABULARY = 20_000
DIMENSIONS = 384
WORDS, ASKED_WORDS = 12, 6
SMALL_SCOPE = 100
LEAST_FOUND = 0.95
"""A search that is quick because it misses is a wrong result."""

_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))


class Language:
    """Word n is spelt `wn`, and its synonym `sn`. A text's vector is the sum of its words', weighted by rarity."""

    def __init__(self) -> None:
        self._random = random.Random(1)
        rarity = np.log(np.arange(2, VOCABULARY + 2))[:, None]
        self._vectors = (np.random.default_rng(1).standard_normal((VOCABULARY, DIMENSIONS)) * rarity).astype(np.int32)

    def sentence(self) -> list[int]:
        return self._random.choices(range(VOCABULARY), cum_weights=_ZIPF, k=WORDS)

    def questions(self, sentences: list[list[int]], count: int) -> list[tuple[str, str]]:
        """Each with the key that answers it. Half have some of its words, and half say it all in synonyms."""
        keys = self._random.choices(range(len(sentences)), k=count)
        return [
            (spell("s", sentences[key]) if n % 2 else spell("w", self._some(sentences[key])), str(key))
            for n, key in enumerate(keys)
        ]

    def _some(self, sentence: list[int]) -> list[int]:
        """The commonest, which are the slow ones, and the rarest, which make the answer the only one."""
        ordered = sorted(sentence)
        return ordered[: ASKED_WORDS // 2] + ordered[-ASKED_WORDS // 2 :]

    async def embed(self, request: web.Request) -> web.Response:
        texts = (await request.json())["input"]
        sentences = ([int(word[1:]) for word in text.split() if word[0] in "ws"] for text in texts)
        data = [{"index": n, "embedding": self._vectors[each].sum(axis=0).tolist()} for n, each in enumerate(sentences)]
        return web.Response(body=msgspec.json.encode({"data": data}), content_type="application/json")


def spell(letter: str, sentence: list[int]) -> str:
    return " ".join(f"{letter}{word}" for word in sentence)


@asynccontextmanager
async def embedding_model(language: Language) -> AsyncIterator[str]:
    app = web.Application()
    app.router.add_post("/v1/embeddings", language.embed)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def measure(plan: Plan, report: Report) -> None:
    language = Language()
    sizes = {"large": plan.memories, "small": SMALL_SCOPE}
    sentences = {name: [language.sentence() for _ in range(size)] for name, size in sizes.items()}
    async with embedding_model(language) as url:
        with scratch_folder() as folder:
            (folder / ".env").write_text(f"BENCHMARK_EMBEDDING_MODEL=embedder.sum\nBENCHMARK_EMBEDDER_URL={url}\n")
            async with running_in(folder) as rig, await rig.database() as database:
                scopes = {name: rig.client.memory(user=name) for name in sizes}
                await _fill(scopes, sentences)
                for scope in scopes.values():
                    while (await scope.search("w1")).note:
                        await asyncio.sleep(0.5)
                await database.execute("vacuum analyze")  # Which autovacuum would do, in the middle of the measure.
                stored = await scalar(database, "select count(*) from memories")
                require(stored == sum(sizes.values()), f"Postgres holds {stored} memories.")
                for name, where in (("large", "in one scope"), ("small", f"in a scope of {SMALL_SCOPE} beside them")):
                    asked = [language.questions(sentences[name], plan.searches) for _ in range(plan.repeats)]
                    times, found = zip(*[await _search(scopes[name], each) for each in asked], strict=True)
                    title = f"{plan.memories:,} memories: search {where}"
                    report.add(f"{title}, 95th percentile", "ms", list(times), Target("under", 50))
                    report.add(f"{title}, share that finds the answer", "%", [100 * share for share in found])


async def _fill(scopes: dict[str, Memories], sentences: dict[str, list[list[int]]]) -> None:
    """In turns, so that the small scope's rows lie among the large one's."""
    turns = -(-len(sentences["large"]) // MAX_WRITE)
    for turn in range(turns):
        for name, scope in scopes.items():
            keys = range(turn, len(sentences[name]), turns)
            await scope.remember_all({str(key): spell("w", sentences[name][key]) for key in keys})


async def _search(scope: Memories, questions: list[tuple[str, str]]) -> tuple[float, float]:
    """The 95th percentile in ms, and the share of searches that had the answer among their five results."""
    times, found = [], 0
    for text, key in questions:
        began = time.perf_counter()
        matches = await scope.search(text)
        times.append(1000 * (time.perf_counter() - began))
        require(matches.note is None, f"A search left out meaning: {matches.note}")
        found += key in [entry.key for entry in matches.memories]
    require(found >= LEAST_FOUND * len(questions), f"Only {found} of {len(questions)} searches found their answer.")
    return quantiles(times, n=20)[-1], found / len(questions)
