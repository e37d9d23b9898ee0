"""The `eventsourcing` library on the events of a log. Arguments: DATABASE [LOG to store first]."""

import json
import sys
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event


class Session(Aggregate):
    def __init__(self):
        self.counts = {}

    @staticmethod
    def create_id():
        return UUID(int=1)

    @event("Happened")
    def note(self, fields):
        self.counts[fields["type"]] = self.counts.get(fields["type"], 0) + 1


application = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": sys.argv[1]})
if len(sys.argv) > 2:
    session = Session()
    with open(sys.argv[2], "rb") as lines:
        for line in lines:
            session.note(json.loads(line))
    application.save(session)
else:
    sys.exit(not application.repository.get(Session.create_id()).counts)
