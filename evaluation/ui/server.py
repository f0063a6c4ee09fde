"""The app's own routes. Frames and videos are addressed by id, never by path."""

import json
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import wait
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path

from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from anvil.errors import AnvilError, one_line
from anvil.images import Image, encode_png
from anvil.messages import as_flags
from anvil.system.cancellation import in_background
from evaluation.conversion.videos import SIDES, video_path
from evaluation.frames.crops import telling_crops
from evaluation.frames.remake import SOURCE_FRAMES, Frames, Subject, decoded
from evaluation.frames.slices import Line, time_slice
from evaluation.frames.stretches import Playhead, Track, choose_stretch
from evaluation.frames.views import (
    ERROR,
    THUMBNAIL,
    absolute_error,
    is_cheap,
    view_key,
    view_png,
    worst_region,
)
from evaluation.ui import blind_routes, services
from evaluation.ui.background import Pictures
from evaluation.uploads import by_name

ASSETS = Path(__file__).with_name("assets")
_WAIT_SECONDS = 0.4
_LONGEST_STRETCH = 200
_PICTURES = Pictures()
_PLAYHEAD = Playhead()
"""Used only on the thread of `_PICTURES`."""
# Ids mean other pixels in another workspace on the same port, so the browser must not keep them.
_NO_STORE = {"Cache-Control": "no-store"}


def image_address(triplet: int, subject: Subject, view: str) -> str:
    return f"api/image/{triplet}/{subject}/{view}.png"


def crop_addresses(triplet: int, candidates: list[int]) -> list[str]:
    """The truth's, and then each candidate's."""
    query = "&".join(f"subject={id}" for id in candidates)
    return [f"api/crop/{triplet}/{place}.png?{query}" for place in range(len(candidates) + 1)]


def video_address(job: int, side: str) -> str:
    return f"api/video/{job}/{side}.mp4"


def _video(request: Request) -> Response:
    job, side = request.path_params["job"], request.path_params["side"]
    path = video_path(services.workspace(), job, side)
    if side not in SIDES or not path.is_file():
        raise AnvilError("There is no such video.")
    return FileResponse(path, media_type="video/mp4", headers=_NO_STORE)


def _image(request: Request) -> Response:
    """200 with the picture, 202 while it is being made, or 404 with the reason.

    `?cached` is for prefetching: it answers 204 in place of running a network.
    """
    frames, path = services.frames(), request.path_params
    subject, against = (
        _subject(path["subject"]),
        _subject(request.query_params.get("against", "truth")),
    )
    wanted = frames, path["triplet"], subject, path["view"], against
    key = view_key(*wanted)
    data = frames.workspace.frames.png(key)
    if data is None and path["view"] == THUMBNAIL:
        data = view_png(*wanted)  # an <img> cannot ask again
    if data is not None:
        return Response(data, media_type="image/png", headers=_NO_STORE)
    if "cached" in request.query_params and not is_cheap(*wanted):
        return Response(status_code=204, headers=_NO_STORE)
    return _when_ready(key, partial(view_png, *wanted), "image/png")


def _worst(request: Request) -> Response:
    frames, triplet, query = services.frames(), request.path_params["triplet"], request.query_params
    subjects = [_subject(text) for text in query.getlist("subject")]

    def find() -> bytes:
        truth, made = frames.image(triplet, "truth"), [frames.image(triplet, s) for s in subjects]
        side = max(min(truth.shape[:2]) // 6, 8)
        x, y = worst_region(truth, made, side, spread="spread" in query)
        return json.dumps({"x": x, "y": y, "side": side}).encode()

    return _when_ready(str(request.url), find, "application/json")


def _crop(request: Request) -> Response:
    """As `_image`, for one of the crops in which the subjects differ most."""
    path, subjects = request.path_params, request.query_params.getlist("subject")
    wanted = services.frames(), path["triplet"], tuple(map(_subject, subjects))
    if path["place"] > len(subjects):
        raise AnvilError("There is no such crop.")
    return _when_ready(
        str(request.url), lambda: encode_png(_crops(*wanted)[path["place"]]), "image/png"
    )


_crops = lru_cache(maxsize=16)(telling_crops)


def _stretch(request: Request) -> Response:
    subjects = [*map(_subject, request.query_params.getlist("subject")), "truth"]
    length = min(_whole_number(request, "length"), _LONGEST_STRETCH)
    stretch = choose_stretch(services.frames(), request.path_params["triplet"], subjects, length)
    ends = {"first": stretch.numbers[0], "last": stretch.numbers[-1]}
    return JSONResponse(ends | {"factor": stretch.factor, "note": stretch.note}, headers=_NO_STORE)


def _frame(request: Request) -> Response:
    """As `_image`, for any frame of a subject's video. `?until` is the last that will be wanted."""
    path, query = request.path_params, request.query_params
    whose, number = (services.frames(), path["triplet"], _subject(path["subject"])), path["number"]
    if data := Track(*whose).stored(number):
        return Response(data, media_type="image/png", headers=_NO_STORE)
    if "cached" in query:
        return Response(status_code=204, headers=_NO_STORE)
    numbers = _numbers(number, _whole_number(request, "until") if "until" in query else number)
    return _when_ready(request.url.path, partial(_PLAYHEAD.png, *whose, numbers), "image/png")


def _slice(request: Request) -> Response:
    frames, path = services.frames(), request.path_params
    numbers = _numbers(_whole_number(request, "first"), _whole_number(request, "last"))
    if not re.fullmatch(r"\d{1,5}(-\d{1,5}){3}", text := request.query_params.get("line", "")):
        raise AnvilError("A line is given as X-Y-X-Y, the pixels at its two ends.")
    x0, y0, x1, y1 = map(int, text.split("-"))
    slice_of = partial(_time_slice, frames, path["triplet"], numbers, (x0, y0, x1, y1))

    def draw() -> bytes:
        own = slice_of(_subject(path["subject"]))
        return encode_png(absolute_error(slice_of("truth"), own) if path["view"] == ERROR else own)

    return _when_ready(f"{request.url.path} {numbers} {text}", draw, "image/png")


@lru_cache(maxsize=16)  # the truth's is wanted again for each candidate's error
def _time_slice(
    frames: Frames, triplet: int, numbers: range, line: Line, subject: Subject
) -> Image:
    pngs = Track(frames, triplet, subject).pngs(numbers)
    return time_slice(map(decoded, _PICTURES.counted(pngs)), line)


def _whole_number(request: Request, name: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text := request.query_params.get(name, "")):
        raise AnvilError(f"'{name}' must be a whole number.")
    return int(text)


def _numbers(first: int, last: int) -> range:
    if not 0 <= last - first < _LONGEST_STRETCH:
        raise AnvilError(f"A stretch has from 1 to {_LONGEST_STRETCH} frames.")
    return range(first, last + 1)


def _when_ready(key: str, work: Callable[[], bytes], media_type: str) -> Response:
    job = _PICTURES.ask(key, work)
    if wait([job.future], _WAIT_SECONDS).done:
        _PICTURES.forget(key)
        if (data := job.future.result()) is not None:
            return Response(data, media_type=media_type, headers=_NO_STORE)
    seconds = time.monotonic() - job.started if job.started else None
    return JSONResponse({"seconds": seconds, "done": job.done}, status_code=202, headers=_NO_STORE)


def _subject(text: str) -> Subject:
    if text in SOURCE_FRAMES:
        return text
    if not text.isdecimal():
        raise AnvilError("There is no such candidate.")
    return int(text)


def _explained(route: Callable[[Request], Response]) -> Callable[[Request], Response]:
    def answer(request: Request) -> Response:
        try:
            return route(request)
        except Exception as error:  # the viewer shows the reason in the frame's place
            reason = by_name(as_flags(one_line(error)), str(services.workspace().folder))
            return PlainTextResponse(reason, status_code=404, headers=_NO_STORE)

    return answer


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    in_background(services.start_sample_if_empty)  # a failure shows on the page, which tries again
    in_background(partial(import_module, "altair"))  # while the browser loads its scripts
    yield


ROUTES: list[BaseRoute] = [
    Route("/api/image/{triplet:int}/{subject}/{view}.png", _explained(_image)),
    Route("/api/crop/{triplet:int}/{place:int}.png", _explained(_crop)),
    Route("/api/stretch/{triplet:int}", _explained(_stretch)),
    Route("/api/frame/{triplet:int}/{subject}/{number:int}.png", _explained(_frame)),
    Route("/api/slice/{triplet:int}/{subject}/{view}.png", _explained(_slice)),
    Route("/api/worst/{triplet:int}", _explained(_worst)),
    Route("/api/video/{job:int}/{side}.mp4", _explained(_video)),
    *blind_routes.ROUTES,
    Mount("/api/assets", StaticFiles(directory=ASSETS)),
]
# Streamlit accepts any Host, which would let a web page read this one by DNS rebinding.
MIDDLEWARE = [Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])]
