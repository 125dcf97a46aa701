from tests.workflows.test_workflows import restart
from threadline import workflow


async def test_a_workflow_replays_what_it_recalled_and_repeats_no_write(system, bare):
    @workflow
    async def sizes(ctx):
        before = await ctx.memory.recall("size")
        await ctx.memory.remember("size", "M")
        await ctx.approve("Go on?")
        found = await ctx.memory.search("size")
        elsewhere = await ctx.memory_of("thread").list()
        return [before.value, [each.value for each in found.memories], elsewhere.memories, ctx.acts]

    await system.start(sizes, services=["agent"], lease=0.5)
    await bare.add_projector()
    await bare.add()
    ann = system.client.memory(user="ann")
    await ann.remember("size", "S")
    run = await system.client.run("sizes", None, user="ann")
    await ann.remember("size", "L")
    await restart(system)
    run = await system.client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)
    assert (run.error, run.output) == (None, ["S", ["L"], [], 0])
