# Exit 2 with a reason on stderr blocks the call.
if grep -q 'rm -rf'; then
  echo 'Deleting the tests is no fix.' >&2
  exit 2
fi
