"""Runs one program on one case, in a scratch folder."""

import os
import pwd
import tempfile
from pathlib import Path

from attrs import frozen

from tests.differential.conformance import case_files, comparable


@frozen
class Failure:
    """The subject gave no summary: it refused the case, crashed or hung."""

    message: str


@frozen
class Subject:
    command: tuple[str, ...]
    user: str | None = None

    def __call__(self, case):
        """The comparable result, or a `Failure`."""
        with tempfile.TemporaryDirectory(prefix="differential-", ignore_cleanup_errors=True) as folder:
            root = Path(folder).resolve()
            case_files.lay_out(case, root)
            command = [*self._hand_over(root), *self.command, *case_files.trust_flags(case)]
            try:
                return comparable(case, case_files.run(command, root, case_files.host_of(case)), root)
            except case_files.SubjectError as error:
                return Failure(" ".join(str(error).replace(str(root), "").split()))

    def _hand_over(self, root):
        """Give the folder to the user, and return the words that run a command as that user."""
        if not self.user:
            return []
        account = pwd.getpwnam(self.user)
        for path in (root, *root.rglob("*")):
            os.chown(path, account.pw_uid, account.pw_gid)
        # Unlike runuser, setpriv keeps the scratch HOME. `env` then searches the path with the user's rights.
        return ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups", "env"]
