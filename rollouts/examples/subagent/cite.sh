grep -q 'line [0-9]' && exit 0
echo 'Cite a file and a line.' >&2
exit 2
