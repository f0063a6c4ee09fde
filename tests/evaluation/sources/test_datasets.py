"""Xiph and Vimeo90K, against a server on loopback."""

import io
import shutil
import socket
import time

import pytest

from anvil.system import downloads
from anvil.system.cache import cache_folder
from anvil.system.downloads import DownloadError, download, peek
from evaluation import AnvilError, evaluate
from evaluation.sources import find_sources
from evaluation.sources.catalogued import catalogue_names
from evaluation.sources.locations import set_location
from tests.evaluation.sources.test_sources import vimeo_tree
from tests.helpers import numbered, write_y4m
from tests.socks_proxy import socks_proxy

TRACTOR = "tractor_1080p25.y4m"
FRAME_BYTES = 6 + 96 * 64 * 3 // 2
PAGE = b"<!doctype html><title>Sign in</title>" + bytes(3000)


@pytest.fixture
def mirror(server, tmp_path):
    server.files[TRACTOR] = write_y4m(tmp_path / TRACTOR, numbered(61)).read_bytes()
    set_location("xiph", server.url)
    set_location("vimeo90k", server.url)
    return server


def scores(source="xiph/tractor"):
    run = evaluate(source, methods="blend", metrics="psnr", limit=5)
    assert run.problems == []
    return run.frames[["frame", "psnr"]].to_numpy().tolist()


def finished_files():
    return [
        p
        for p in cache_folder("datasets").rglob("*.*")
        if p.is_file() and p.suffix not in (".part", ".lock")
    ]


def test_only_the_frames_in_use_are_fetched_and_only_once(mirror, tmp_path, monkeypatch):
    run = evaluate("xiph/tractor", methods="blend", metrics="psnr", limit=5)
    assert mirror.bytes_sent == 512 + 15 * FRAME_BYTES
    assert run.notices[0] == "This run downloads 138.3 kB of footage."
    assert run.summary[["dataset", "available"]].iloc[0].tolist() == ["xiph", 30]
    monkeypatch.setenv("ANVIL_EVAL_OFFLINE", "1")
    assert scores() == scores(tmp_path / TRACTOR)


def test_a_server_that_ignores_ranges_gives_the_same_scores(mirror, tmp_path):
    mirror.takes_ranges = False
    assert scores() == scores(tmp_path / TRACTOR)
    assert [path.read_bytes() for path in finished_files()] == [mirror.files[TRACTOR]]
    assert len(mirror.requests) == 2


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_dropped_connections_end_in_the_right_file(takes_ranges, mirror, tmp_path):
    mirror.takes_ranges, mirror.drops = takes_ranges, 3
    assert scores() == scores(tmp_path / TRACTOR)


def test_a_download_goes_on_for_as_long_as_it_gains_bytes(mirror, tmp_path):
    mirror.drops, data = downloads.ATTEMPTS + 2, mirror.files[TRACTOR]
    assert download(f"{mirror.url}/{TRACTOR}", tmp_path / "copy").read_bytes() == data
    assert mirror.bytes_sent < len(data) + 20


def test_a_download_that_is_given_up_resumes_later(mirror, tmp_path):
    mirror.drops, mirror.faults = 1, [None, *[503] * downloads.ATTEMPTS]
    with pytest.raises(DownloadError, match="answered HTTP 503"):
        download(f"{mirror.url}/{TRACTOR}", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
    data = mirror.files[TRACTOR]
    assert download(f"{mirror.url}/{TRACTOR}", tmp_path / "copy").read_bytes() == data
    assert mirror.bytes_sent < len(data) + 10


def test_ranges_share_a_connection(mirror):
    scores()
    assert len(mirror.requests) == 16
    assert mirror.connections <= 2  # the first look at the header is not read to its end


def test_a_busy_or_silent_server_is_asked_again(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT", 0.3)
    mirror.faults = [503, None, 429, 500, None, "silence", 502, None, 408]
    assert scores() == scores(tmp_path / TRACTOR)
    assert len(mirror.requests) == 16 + 6


def test_the_pause_that_a_server_asks_for_is_kept(mirror):
    mirror.faults, mirror.retry_after, started = [429], 1, time.monotonic()
    peek(f"{mirror.url}/{TRACTOR}", 1)
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(("fault", "cause"), [("silence", "cannot be reached"), (403, "HTTP 403")])
def test_a_refusal_and_a_host_that_has_never_answered_get_one_try(
    fault, cause, mirror, monkeypatch
):
    monkeypatch.setattr(downloads, "TIMEOUT", 0.3)
    mirror.faults = [fault]
    with pytest.raises(DownloadError, match=cause):
        peek(f"{mirror.url}/{TRACTOR}", 1)
    assert len(mirror.requests) == 1


def test_ranges_come_through_a_socks_proxy(mirror, tmp_path, monkeypatch):
    with socks_proxy(mirror.port) as (address, asked_for):
        monkeypatch.setenv("ALL_PROXY", address)
        assert scores() == scores(tmp_path / TRACTOR)
    assert len(asked_for) == mirror.connections > 0


@pytest.mark.parametrize("scheme", ["socks4", "socks5"])
def test_a_proxy_that_does_not_work_is_a_clear_error(scheme, mirror, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(DownloadError, match=f"{TRACTOR} cannot be reached"):
            scores()


@pytest.mark.parametrize(
    ("served", "message"),
    [
        (lambda data: None, "answered HTTP 404"),
        (lambda data: PAGE, "not y4m video"),
        (lambda data: data[:-100], "truncated"),
    ],
)
def test_a_bad_reply_is_a_clear_error_and_is_not_remembered(served, message, mirror):
    good = mirror.files[TRACTOR]
    mirror.files[TRACTOR] = served(good)
    with pytest.raises(AnvilError, match=f"{TRACTOR}.* {message}"):
        scores()
    assert finished_files() == []
    mirror.files[TRACTOR] = good
    assert len(scores()) == 5


def test_a_file_that_changes_on_the_server_gives_no_scores_until_it_is_read_anew(mirror):
    find_sources(["xiph/tractor"])
    mirror.files[TRACTOR] = mirror.files[TRACTOR][: -2 * FRAME_BYTES]
    run = evaluate("xiph/tractor", methods="blend", metrics="psnr")
    assert "bytes long, not" in run.problems[0]
    assert len(run.frames) == 0
    assert finished_files() == []
    assert scores()[-1][0] == 57


def test_fetch_states_the_size_and_gets_the_whole_clip(mirror, cli):
    status, _, err = cli("fetch", "xiph/tractor", "--yes")
    assert status == 0
    assert "This downloads 562.6 kB" in err
    assert "30 triplets" in err
    mirror.files.clear()
    assert len(scores()) == 5
    assert "downloaded footage 562.6 kB" in cli("clear-cache", "--downloads").out


def test_a_copy_is_used_where_it_lies(cli, tmp_path):
    write_y4m(tmp_path / TRACTOR, numbered(5))
    assert cli("fetch", "xiph", "--from", tmp_path).status == 0
    assert len(scores()) == 2
    with pytest.raises(AnvilError, match=r"riverbed_1080p25\.y4m: no such file"):
        scores("xiph/riverbed")


def test_vimeo_shows_its_terms_before_any_download(mirror, cli, tmp_path, monkeypatch):
    vimeo_tree(tmp_path / "tree" / "vimeo_interp_test", "00001/0001\n", "target")
    with open(shutil.make_archive(tmp_path / "v", "zip", tmp_path / "tree"), "rb") as archive:
        mirror.files["vimeo_interp_test.zip"] = archive.read()
    assert "anvil-eval fetch vimeo90k" in cli("run", "vimeo90k").err
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    declined = cli("fetch", "vimeo90k")
    assert declined.status == 1
    assert "non-commercial" in declined.err
    assert finished_files() == []
    assert cli("fetch", "vimeo90k", "--yes").status == 0
    assert len(scores("vimeo90k")) == 1
    assert "downloaded footage" in cli("clear-cache", "--downloads").out
    assert finished_files() == []


def test_an_error_page_does_not_pass_for_the_archive(mirror, cli):
    mirror.files["vimeo_interp_test.zip"] = PAGE
    status, _, err = cli("fetch", "vimeo90k", "--yes")
    assert status == 1
    assert "is not the expected file" in err
    assert finished_files() == []


def test_offline_forbids_every_download(mirror, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_OFFLINE", "1")
    with pytest.raises(AnvilError, match="ANVIL_EVAL_OFFLINE"):
        scores()
    evaluate("sample/carphone", methods="anvil-s", limit=1)
    assert mirror.requests == []


def test_the_catalogue_has_the_papers_twelve_clips():
    names = catalogue_names()
    assert sum(name.startswith("xiph/") for name in names) == 12
    assert {"xiph/tractor", "xiph/riverbed", "xiph/old_town_cross", "xiph-cif/akiyo"} < set(names)
