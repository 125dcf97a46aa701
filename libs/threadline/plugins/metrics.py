"""What each model call took."""

from typing import Any

import structlog

from threadline.plugins.base import Plugin
from threadline.plugins.contexts import ModelResponse

log = structlog.get_logger()


class ModelMetrics(Plugin):
    """Records and logs the latency, tokens and cost of each call. An unknown cost is left out."""

    withholds_tokens = False

    async def after_model(self, ctx: ModelResponse[Any]) -> None:
        usage = ctx.call_usage
        metrics = {
            "seconds": round(ctx.seconds, 3),
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cache_read_tokens": usage.cache_read_tokens,
        } | ({} if usage.cost is None else {"cost": usage.cost})
        ctx.metrics |= {f"model.{name}": value for name, value in metrics.items()}
        log.info("model call", agent=ctx.agent, thread=ctx.thread, run=ctx.run, model=ctx.model, **metrics)
