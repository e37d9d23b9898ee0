case $(cat) in
  *--force*) echo 'No forced pushes.' >&2; exit 2 ;;
  *sudo*) echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}' ;;
esac
