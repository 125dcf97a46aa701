"""An evaluator-optimizer: one agent drafts and another rates, until the draft is good enough."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator

from threadline.boundaries import Boundary
from threadline.composition.parts import Partlike, as_part, gives_of
from threadline.errors import InvalidError, SetupError
from threadline.patterns import wording
from threadline.patterns.deciding import decide
from threadline.patterns.pattern import Arrow, Known, Pattern, check_bound, unfit_for_text
from threadline.workflows.context import WorkflowContext

Rating = Literal["POOR", "FAIR", "GOOD", "EXCELLENT"]
RATINGS: tuple[str, ...] = get_args(Rating)

_RESTATE = (
    "You are given a review. Restate its verdict, and add nothing of your own. Answer with nothing but JSON: "
    f'{{"feedback": "what it says to improve", "rating": "one of {", ".join(RATINGS)}"}}'
)


class Evaluation(BaseModel):
    feedback: str = ""
    rating: Annotated[Rating, BeforeValidator(lambda rating: str(rating).strip().upper())]


_EVALUATION = Boundary(Evaluation)


def evaluator_optimizer(
    generator: Partlike,
    evaluator: Partlike,
    *,
    min_rating: Rating = "GOOD",
    max_refinements: int = 3,
    refinement_instruction: str = "",
    model: str | None = None,
    max_repairs: int = 2,
) -> Pattern[Any, Any]:
    """Gives the first draft that is rated `min_rating` or, failing that, the last of the best."""
    agents = writer, judge = as_part(generator), as_part(evaluator)
    if min_rating not in RATINGS:
        raise SetupError(f"evaluator_optimizer: min_rating must be one of {', '.join(RATINGS)}.")
    check_bound("evaluator_optimizer", "max_refinements", max_refinements)
    check_bound("evaluator_optimizer", "max_repairs", max_repairs)

    async def evaluate(ctx: WorkflowContext, request: Any, draft: Any) -> Evaluation:
        review = wording.text_of(await ctx.call(judge, wording.review(request, draft)))
        with suppress(InvalidError):
            return Evaluation.model_validate(_EVALUATION.parse(review))
        # A model restates it, since calling the evaluator again would repeat whatever its tools did.
        prompt = wording.tagged("feedback", review)
        return await decide(
            ctx, "rating", prompt, Evaluation, None, instruction=_RESTATE, model=model, repairs=max_repairs
        )

    async def run(ctx: WorkflowContext, request: Any) -> Any:
        draft = await ctx.call(writer, request)
        best, best_rank = draft, 0
        for refinements in count():
            verdict = await evaluate(ctx, request, draft)
            if (rank := RATINGS.index(verdict.rating)) >= best_rank:
                best, best_rank = draft, rank
                await ctx.status("rating", verdict.rating)
            if rank >= RATINGS.index(min_rating) or refinements == max_refinements:
                break
            draft = await ctx.call(writer, wording.revision(request, draft, verdict.feedback, refinement_instruction))
        return best

    def misfits(known: Known) -> Iterable[str | None]:
        return (unfit_for_text(agent, known) for agent in agents)

    arrows = [Arrow(None, 0), Arrow(0, 1, "draft"), Arrow(1, 0, f"below {min_rating}"), Arrow(1, None)]
    needs_model = model is None and gives_of(judge).kind is not Evaluation
    output = gives_of(writer).kind
    return Pattern("evaluator_optimizer", run, agents, arrows, misfits, needs_model=needs_model, output=output)
