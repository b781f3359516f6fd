"""evenhand serve"""

import os
from contextlib import suppress
from typing import Annotated

import typer

from evenhand import progress
from evenhand.cli import options as o
from evenhand.cli.console import say, warn
from evenhand.errors import InputError

TOKEN = "EVENHAND_TOKEN"


def serve(
    ref: o.Ref,
    host: Annotated[str, o.option("ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
) -> None:
    """Serve a model over HTTP. Set EVENHAND_TOKEN to require a bearer token."""
    from evenhand.models.extras import require_extra

    require_extra("evenhand serve", "serve", ["fastapi", "uvicorn"])
    from evenhand.models.references import open_model
    from evenhand.serve.app import create_app
    from evenhand.serve.listening import address_of, is_private, listen, run_server

    token = os.environ[TOKEN].strip() if TOKEN in os.environ else None
    if token == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a secret, or unset it.")
    app = create_app(open_model(ref, model_positive or (), trust), token)
    with listen(host, port) as opened:
        if not (token or is_private(opened)):
            warn([f"Anyone who can reach this machine can use the model. Set {TOKEN}."])
        say(f"Serving {ref} at {address_of(opened)}. Press Ctrl-C to stop.")
        with progress.shown_on(progress.silent), suppress(KeyboardInterrupt):
            run_server(app, opened)
