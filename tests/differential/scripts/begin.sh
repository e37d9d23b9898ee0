# Each hook sets $name and sources this. It saves the hook's stdin, and counts the hook's runs in $n.
cd "{{project}}"
read -r input
case $input in
  # A subagent must be waited for, and these payloads hold its random id.
  *'"tool_name":"'*'wait_agent"'*) exit 0 ;;
  *'"tool_name":"spawn_agent"'*'"tool_response"'*) exit 0 ;;
  *'"agent_id"'*) agent=-subagent ;;
  *) agent= ;;
esac
n=0
[ -e "sync/$name$agent" ] && read -r n < "sync/$name$agent"
n=$((n + 1))
# Only the first run of an async hook is waited for, so later ones must leave no trace.
[ -n "$once" ] && [ $n -gt 1 ] && exit 0
echo $n > "sync/$name$agent"
echo $$ > "sync/$name$agent.$n.pid"
printf '%s\n' "$input" >> "out/$name$agent.stdin"

# Returns once the host has reaped the same run of hook $1. Nothing signals that the host has taken the
# result in as well, hence the pause.
after() {
  tries=0 pid="sync/$1$agent.$n.pid"
  until [ -s "$pid" ] && read -r process < "$pid" && ! kill -0 "$process" 2>/dev/null; do
    tries=$((tries + 1))
    [ $tries -gt 300 ] && return
    sleep 0.01
  done
  sleep 0.1
}
