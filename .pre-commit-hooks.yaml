# A deleted script breaks a hook as surely as an edit does, so these run on every commit.
- id: turnflow-doctor
  name: turnflow hooks doctor
  description: Check that the repository's hooks for Codex and Claude Code can load and start. It runs none of them.
  entry: turnflow hooks doctor .
  language: python
  pass_filenames: false
  always_run: true
