"""The command that serves a model over HTTP."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from hf_mlmt.cli import options
from hf_mlmt.errors import UserError


def serve(
    model: options.Model,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")] = 5000,
    api_key_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="A file with the key that clients must send. The default is $MLMT_API_KEY."),
    ] = None,
    glossary: options.Glossary = None,
    memory: options.Memory = None,
    beams: options.Beams = 5,
    nbest: Annotated[
        int | None,
        Option(metavar="N", callback=options.in_range, help="Keep the N best translations, to offer alternatives."),
    ] = None,
    engine: Annotated[
        str | None, Option(help="torch or ctranslate2. The default is torch, unless MODEL is a CTranslate2 export.")
    ] = None,
    quantization: Annotated[
        str | None, Option(help="The type of the weights for --engine ctranslate2: float32 or int8.")
    ] = None,
    precision: options.Precision = "auto",
) -> None:
    """Serve a model with LibreTranslate's API, and a page for trying it."""
    from hf_mlmt.serving.access import KEY_VARIABLE, check_host

    key = _read_key(api_key_file) if api_key_file else os.environ.get(KEY_VARIABLE, "").strip() or None
    check_host(host, key)  # This fails without the wait for torch.
    from hf_mlmt.commands.serve import Translating, serve

    translating = Translating(
        beams=beams,
        engine=engine,
        quantization=quantization,
        nbest=nbest,
        precision=precision,
        glossary=glossary,
        memory=memory,
    )
    serve(model, translating, host, port, key)


def _read_key(file: Path) -> str:
    try:
        lines = file.read_text(encoding="utf-8-sig").strip().splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{file} should hold the API key as UTF-8 text.") from None
    if len(lines) != 1:
        raise UserError(f"{file} should have one line, with the API key.")
    return lines[0]
