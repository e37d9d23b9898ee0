grep -q 'npm publish' || exit 0
echo '{"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "deny", "message": "Releases go through CI."}}}'
