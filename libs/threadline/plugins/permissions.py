"""Allow, deny or ask, by tool and by argument."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from threadline.errors import SetupError
from threadline.plugins.arguments import Conditions
from threadline.plugins.base import Plugin
from threadline.plugins.calling import holds
from threadline.plugins.contexts import ToolRequest
from threadline.plugins.decisions import Ask, Deny
from threadline.plugins.matching import ToolNames

Effect = Literal["allow", "ask", "deny"]
BY_STRICTNESS: tuple[Effect, ...] = ("allow", "ask", "deny")


class Rule:
    """Give one of `allow`, `ask` and `deny` the tools that it is about.

    `when` narrows it: to conditions on arguments, as in `{"amount": {"gt": 100}}`, or by a function of the request.
    """

    def __init__(
        self,
        *,
        allow: str | Sequence[str] | None = None,
        ask: str | Sequence[str] | None = None,
        deny: str | Sequence[str] | None = None,
        when: Mapping[str, Any] | Callable[[ToolRequest[Any]], bool | Awaitable[bool]] | None = None,
        reason: str = "",
    ) -> None:
        given = [pair for pair in zip(BY_STRICTNESS, (allow, ask, deny), strict=True) if pair[1] is not None]
        if len(given) != 1:
            raise SetupError("A rule needs exactly one of allow, ask and deny, with the tools that it is about.")
        if not isinstance(reason, str):
            raise SetupError("A rule's reason must be text.")
        self.effect: Effect = given[0][0]
        self.reason = reason
        self.tools = ToolNames(self.effect, given[0][1] or "")
        self._when = when if when is None or callable(when) else Conditions(when)

    async def matches(self, ctx: ToolRequest[Any]) -> bool | None:
        """None if the arguments are not such that it can tell."""
        if ctx.tool not in self.tools or self._when is None:
            return ctx.tool in self.tools
        if isinstance(self._when, Conditions):
            return self._when.met_by(ctx.arguments)
        try:
            return await holds(self._when, ctx)
        except (LookupError, TypeError, ValueError):
            return None


class Permissions(Plugin):
    """The first rule that matches decides, and `default` if none does. A tool's own `approval` always holds.

    Arguments are not validated yet, and "500" may still become 500. So a rule that cannot tell whether it matches
    is taken both ways, and the stricter outcome stands.
    """

    def __init__(self, rules: Sequence[Rule | Mapping[str, Any]] = (), *, default: Effect | None = None) -> None:
        if not isinstance(rules, list | tuple):
            raise SetupError("Permissions takes a list of rules.")
        if default not in (None, *BY_STRICTNESS):
            raise SetupError("The default of Permissions is allow, ask or deny.")
        self._rules = [_rule(number, each) for number, each in enumerate(rules, 1)]
        if default is None and all(rule.effect == "allow" for rule in self._rules):
            raise SetupError("These permissions allow everything. Add a rule that asks or denies, or set `default`.")
        self.tool_patterns = [pattern for rule in self._rules for pattern in rule.tools]
        self._rules.append(_rule(0, {default or "allow": "*"}))

    async def before_tool(self, ctx: ToolRequest[Any]) -> Ask | Deny | None:
        possible = []
        for rule in self._rules:
            if (matches := await rule.matches(ctx)) is not False:
                possible.append(rule)
            if matches:
                break
        rule = max(possible, key=lambda each: BY_STRICTNESS.index(each.effect))
        return None if rule.effect == "allow" else Ask(rule.reason) if rule.effect == "ask" else Deny(rule.reason)


def _rule(number: int, written: object) -> Rule:
    keys = inspect.signature(Rule).parameters
    if isinstance(written, Rule):
        return written
    try:
        if not isinstance(written, Mapping):
            raise SetupError("Write a rule as in {deny: refund}.")
        if strangers := [key for key in written if key not in keys]:
            raise SetupError(f"A rule has no key {strangers[0]!r:.40}. It has: {', '.join(keys)}.")
        return Rule(**written)
    except SetupError as error:
        raise SetupError(f"Rule {number}: {error}") from None
