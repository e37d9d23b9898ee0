# Send the model back once: stop_hook_active is true from the second round on.
if ! grep -q '"stop_hook_active":true'; then
  echo 'Run the tests before you stop.' >&2
  exit 2
fi
