"""The routes through which the blind test's page gets its pairs and sends its votes.

Note [Blindness]: while a viewer votes, the browser learns only random tokens and pixels. No answer
here holds a candidate's name, id or score, and that includes the errors. The sitting's token is
also what keeps another site's page from voting.
"""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from anvil.errors import AnvilError
from evaluation.preferences.sitting import Showing, Sitting
from evaluation.records.vote import Choice
from evaluation.ui import services

_NO_STORE = {"Cache-Control": "no-store"}
_opening = threading.Lock()


class _Message(BaseModel):
    held: list[str] = []
    id: str = ""
    choice: Choice | None = None
    seconds: Annotated[float, Field(ge=0, lt=1e9)] = 0


def sitting_of(token: str) -> Sitting:
    with _opening:
        return _open(token)


@lru_cache(maxsize=8)
def _open(token: str) -> Sitting:
    return Sitting(services.frames(), token)


def _next(sitting: Sitting, message: _Message) -> Showing | None:
    return sitting.next(message.held)


def _vote(sitting: Sitting, message: _Message) -> None:
    if message.choice is None:
        raise AnvilError("A vote needs a choice.")
    sitting.vote(message.id, message.choice, round(message.seconds, 2))


def _undo(sitting: Sitting, message: _Message) -> Showing | None:
    return sitting.undo(message.id)


def _route(name: str, action: Callable[[Sitting, _Message], Showing | None]) -> Route:
    def answer(token: str, body: bytes) -> Response:
        try:
            sitting = sitting_of(token)
            showing = action(sitting, _Message.model_validate_json(body))
            reply = {
                "count": sitting.count,
                "last": sitting.last_vote,
                "failure": sitting.failure,
                "pair": showing and _described(showing),
            }
        except Exception as error:  # See Note [Blindness]
            return _refusal(error)
        return JSONResponse(reply, headers=_NO_STORE)

    async def receive(request: Request) -> Response:
        return await run_in_threadpool(answer, request.path_params["token"], await request.body())

    return Route(f"/api/blind/{{token}}/{name}", receive, methods=["POST"])


def _described(showing: Showing) -> dict[str, object]:
    shape = {"width": showing.window[2], "height": showing.window[3]}
    return {"id": showing.id, "fps": showing.fps, "note": showing.note, **shape}


def _picture(request: Request) -> Response:
    path = request.path_params
    try:
        data = sitting_of(path["token"]).showing(path["id"]).pictures[path["side"]]
    except Exception as error:
        return _refusal(error)
    return Response(data, media_type="image/png", headers=_NO_STORE)


def _refusal(error: Exception) -> Response:
    """404 is for a pair or a sitting that is gone, as after a restart of the app."""
    known = {ValidationError: 400, AnvilError: 404, KeyError: 404}
    status = next((code for kind, code in known.items() if isinstance(error, kind)), 500)
    return Response(status_code=status, headers=_NO_STORE)


ROUTES = [
    _route("next", _next),
    _route("vote", _vote),
    _route("undo", _undo),
    Route("/api/blind/{token}/{id}/{side}.png", _picture),
]
