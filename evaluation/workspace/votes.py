"""The sittings, loops and votes of blind tests in the database."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import astuple

from evaluation.records.stored import from_json, to_json
from evaluation.records.vote import Loop, Scene, Vote
from evaluation.workspace.database import Database


class VoteStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_run(self, run_id: int, with_withdrawn: bool = False) -> list[Vote]:
        """In the order in which they were cast."""
        rows = self._database.query("SELECT vote FROM votes WHERE run = ?", run_id)
        votes = sorted((from_json(Vote, text) for (text,) in rows), key=lambda v: (v.created, v.id))
        return [vote for vote in votes if with_withdrawn or not vote.is_withdrawn]

    def ids(self) -> set[tuple[int, str]]:
        """The run and the id of every vote in the workspace."""
        return set(self._database.query("SELECT run, id FROM votes"))

    def add(self, run_id: int, votes: Iterable[Vote]) -> None:
        """Store those that are new. A stored vote can only be changed by being withdrawn."""
        sql = """INSERT INTO votes VALUES (?, ?, ?) ON CONFLICT DO UPDATE
                 SET vote = json_set(vote, '$.is_withdrawn', json('true'))
                 WHERE json_extract(excluded.vote, '$.is_withdrawn')"""
        with self._database.transaction() as connection:
            connection.executemany(sql, [(run_id, vote.id, to_json(vote)) for vote in votes])

    def loops(self, run_id: int) -> list[Loop]:
        sql = """SELECT loops.sequence, first, last, candidate, window, key FROM loops
                 JOIN sequences ON loops.sequence = sequences.id WHERE run = ?"""
        return [
            Loop(Scene(*scene), candidate, tuple(json.loads(window)), key)
            for *scene, candidate, window, key in self._database.query(sql, run_id)
        ]

    def put_loop(self, loop: Loop) -> None:
        row = *astuple(loop.scene), loop.candidate, json.dumps(loop.window), loop.key
        self._database.query("INSERT OR REPLACE INTO loops VALUES (?, ?, ?, ?, ?, ?)", *row)

    def replace_loops(self, loops: list[Loop]) -> None:
        """Store these in place of all loops of their scenes, which may show another window."""
        sql = "DELETE FROM loops WHERE sequence = ? AND first = ? AND last = ?"
        with self._database.transaction() as connection:
            connection.executemany(sql, {astuple(loop.scene) for loop in loops})
            for loop in loops:
                self.put_loop(loop)

    def add_sitting(self, run_id: int, viewer: str, candidates: list[int]) -> str:
        """Return its token, which cannot be guessed and says nothing about the candidates."""
        row = secrets.token_hex(16), run_id, viewer, json.dumps(candidates)
        self._database.query("INSERT INTO sittings VALUES (?, ?, ?, ?)", *row)
        return row[0]

    def sitting(self, token: str) -> tuple[int, str, list[int]] | None:
        """Return its run, its viewer and its candidates."""
        sql = "SELECT run, viewer, candidates FROM sittings WHERE token = ?"
        for run_id, viewer, candidates in self._database.query(sql, token):
            return run_id, viewer, json.loads(candidates)
        return None
