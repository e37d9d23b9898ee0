echo 'Tests are failing. Fix them before stopping.' >&2
exit 2
