"""The `benchmark` command. Commands import what they need when they run, so that help is instant."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup

from benchmark.cli.compare import compare_methods
from benchmark.cli.data import check_datasets
from benchmark.cli.figure import draw_figures
from benchmark.cli.listing import list_names
from benchmark.cli.merge import merge_records
from benchmark.cli.options import BAD_INPUT, INCOMPLETE, INTERRUPTED
from benchmark.cli.predict import explain_prediction, predict_nodes
from benchmark.cli.run import run_cell
from benchmark.cli.speed import speed
from benchmark.cli.table import build_tables
from benchmark.cli.verify import verify_published
from benchmark.data.catalog import MissingData
from decaf.errors import InputError


def _reject_repeated_options(command: Any, arguments: list[str]) -> None:
    """Raise `InputError` if a single-valued option is repeated, since Typer would keep its last value."""
    parser = command.make_parser(command.context_class(command, resilient_parsing=True))
    _, _, parameters = parser.parse_args(list(arguments))
    for parameter, count in Counter(parameters).items():
        if count > 1 and not parameter.multiple and not parameter.is_flag:
            raise InputError(f"{command.name} takes one {parameter.opts[0]}, got {count}.")


class _ErrorReportingGroup(TyperGroup):
    """Converts the errors that users can fix to a message and an exit status."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _reject_repeated_options(command, arguments)
        return name, command, arguments

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message, status = f"Error: {error}", BAD_INPUT
        except MissingData as error:
            message, status = f"Error: {error}", INCOMPLETE
        except BrokenPipeError:
            raise
        except OSError as error:
            message, status = f"Stopped: {error}", INCOMPLETE
        except KeyboardInterrupt:
            message, status = "Interrupted. The finished runs are recorded.", INTERRUPTED
        typer.echo(message, err=True)
        raise typer.Exit(status)


app = typer.Typer(
    cls=_ErrorReportingGroup,
    help="Train and compare DeCaf and its baselines, and rebuild the paper's tables.",
    epilog="Exit status: 0 done, 2 bad input, 3 some requested cells are missing or failed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run_cell)
app.command("compare")(compare_methods)
app.command("predict")(predict_nodes)
app.command("explain")(explain_prediction)
app.command("table")(build_tables)
app.command("figure")(draw_figures)
app.command("data")(check_datasets)
app.command("list")(list_names)
app.command("verify")(verify_published)
app.command("merge")(merge_records)
app.command()(speed)


def main() -> None:
    app(prog_name="benchmark")
