transcript=$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')
grep -q '12 passed' "$transcript" && exit 0
echo 'The tests have not passed yet.' >&2
exit 2
