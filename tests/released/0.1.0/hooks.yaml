hook UserPromptSubmit:
  outcome: exit=0
  .: hookSpecificOutput:object
  .hookSpecificOutput: hookEventName:text additionalContext:text
hook SessionStart:
  outcome: exit=0
  .: hookSpecificOutput:object
  .hookSpecificOutput: hookEventName:text additionalContext:text
hook PreCompact:
  outcome: exit=0
hook SessionEnd:
  outcome: exit=0
