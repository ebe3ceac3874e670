'stats # no store yet':
  outcome: exit=1
  .: error:text
init --dry-run --profile github-junit --install-from ./memo.whl --test-command 'make test' --junit out.xml --setup make:
  outcome: exit=0 dry_run=true
  .: store:text profile:text dry_run:bool files:list files[]:text assumed:list assumed[]:text next_steps:list next_steps[]:text
init --credit-reproductions --test-path tests:
  outcome: exit=0 dry_run=false
  .: store:text profile:text dry_run:bool files:list files[]:text assumed:list assumed[]:text next_steps:list next_steps[]:text
doctor:
  outcome: exit=0 ok=true
  .: ok:bool findings:list findings[]:object
  .findings[]: check:text level:text message:text remedy:null|text
import --dry-run:
  outcome: exit=0 dry_run=true
  .: added:int duplicates:int held:int removed:int files:list files[]:text dry_run:bool preview:list preview[]:object
  .preview[]: text:text when:text kind:text paths:list origin:text source:text
import AGENTS.md:
  outcome: exit=0 dry_run=false
  .: added:int duplicates:int held:int removed:int files:list files[]:text dry_run:bool preview:list
import AGENTS.md --external:
  outcome: exit=0 dry_run=false
  .: added:int duplicates:int held:int removed:int files:list files[]:text dry_run:bool preview:list
connect claude-code:
  outcome: exit=0 dry_run=false
  .: client:text files:list files[]:text unchanged:list dry_run:bool
connect cursor:
  outcome: exit=0 dry_run=false
  .: client:text files:list files[]:text unchanged:list dry_run:bool
connect vscode:
  outcome: exit=0 dry_run=false
  .: client:text files:list files[]:text unchanged:list dry_run:bool
connect codex:
  outcome: exit=0 dry_run=false
  .: client:text files:list files[]:text unchanged:list dry_run:bool
connect claude-code --no-hooks --dry-run:
  outcome: exit=0 dry_run=true
  .: client:text files:list unchanged:list unchanged[]:text dry_run:bool
render --dry-run --max-bytes 2000:
  outcome: exit=0
  .: file:text lessons:list lessons[]:text omitted:int changed:bool block:text
render RULES.md:
  outcome: exit=0
  .: file:text lessons:list lessons[]:text omitted:int changed:bool block:text
index:
  outcome: exit=0
  .: model:null lessons:int embedded:int
personal:
  outcome: exit=0
  .: model:text capture:bool llm_command:text llm_calls:int llm_timeout:number
personal llm_calls 3:
  outcome: exit=0
  .: model:text capture:bool llm_command:text llm_calls:int llm_timeout:number
completion bash:
  outcome: exit=0
  .: script:text
completion zsh:
  outcome: exit=0
  .: script:text
completion fish:
  outcome: exit=0
  .: script:text
query 'run the linter':
  outcome: exit=0
  .: ticket:text lessons:list lessons[]:object omitted:int notice:text holdout:bool
  .lessons[]: id:text text:text when:text kind:text paths:list origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool relevance:number explanation:object
  .lessons[].explanation: relevance:number words:number meaning:null matched:list matched[]:text passage:text scope:null
hook pre-commit:
  outcome: exit=0
  .: staged:list staged[]:text
hook install:
  outcome: exit=0
  .: hook:text
hook uninstall:
  outcome: exit=0
  .: hook:text
'doctor # a damaged record':
  outcome: exit=1 ok=false
  .: ok:bool findings:list findings[]:object
  .findings[]: check:text level:text message:text remedy:null|text
'stats # a damaged record':
  outcome: exit=0 pinned=0
  .: lessons:int active:int held:int removed:int merged:int superseded:int forgotten:int pinned:int energy:number
    tickets:int pending:int tasks:int regressions:int ticks:int records:int faults:object hash:text
  .faults: '*:text'
