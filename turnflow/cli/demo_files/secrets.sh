# This guard was written for Claude Code, whose model opens files with the tool Read.
if grep -q '/\.env"'; then
  echo 'That file holds secrets.' >&2
  exit 2
fi
