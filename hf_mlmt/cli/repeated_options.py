"""Refusing an option that is given twice. The parser would silently take the last value."""

from typing import Any

from typer.core import TyperCommand

from hf_mlmt.errors import UserError


class StrictCommand(TyperCommand):
    """A command that refuses a second value for an option that takes one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser's third result lists an option once for each time that it is given.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            may_repeat = getattr(option, "multiple", False) or getattr(option, "is_flag", False)
            if may_repeat or given.count(option) == 1:
                continue
            advice = "Separate the pairs with commas." if option.name == "pairs" else "Run the command once for each."
            raise UserError(f"{option.opts[0]} is given twice, and takes one value. {advice}")
        return super().parse_args(ctx, args)
