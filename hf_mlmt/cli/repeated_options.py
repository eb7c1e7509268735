"""Refusing an option that is given twice. The parser would take the last value without a word."""

from typing import Any

from typer.core import TyperCommand

from hf_mlmt.errors import UserError


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_one = not (getattr(option, "multiple", False) or getattr(option, "is_flag", False))
            if takes_one and given.count(option) > 1:
                advice = (
                    "Separate the pairs with commas." if option.name == "pairs" else "Run the command once for each."
                )
                raise UserError(f"{option.opts[0]} is given twice, and takes one value. {advice}")
        return super().parse_args(ctx, args)
