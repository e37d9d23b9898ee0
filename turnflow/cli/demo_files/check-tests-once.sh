# From the second round on, stop_hook_active is true, and the hook lets the turn end.
grep -q '"stop_hook_active":true' && exit 0
echo 'Tests are failing. Fix them before stopping.' >&2
exit 2
