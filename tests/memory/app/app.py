from threadline import Agent, App, Memory, Plugin, ToolContext, tool


@tool(idempotent=True)
async def note_size(size: str, ctx: ToolContext) -> str:
    """Note the customer's size."""
    await ctx.memory.remember("size", size)
    await ctx.memory_of("thread").remember("asked", size)
    return "Noted."


@tool
def read_size(ctx: ToolContext) -> str:
    """Give the customer's size."""
    return ctx.memory.blocking.recall("size").value


class Diarist(Plugin):
    def run_start(self, ctx):
        ctx.memory.blocking.remember("began", True)
        ctx.input = ctx.input.replace("4111", "[card]")


app = App(
    Agent("shop", "Sell.", tools=[note_size, read_size], memory=True),
    Agent("diary", "Listen.", plugins=[Diarist()], memory=Memory("thread", tools=False)),
    Agent("plain", "Greet."),
)
