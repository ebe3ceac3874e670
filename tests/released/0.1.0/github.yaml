github plan:
  outcome: exit=0
  .: evaluate:bool reason:text shards:list shards[]:int
github evaluate --output ../report --shard 1:
  outcome: exit=0 result="evaluated"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list broke[]:text flaky:list reproduced:list waived:list waivable:list
    left_out:object lessons:list lessons[]:object settlement:null report:null
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
github sweep --dry-run --repo {name}:
  outcome: exit=0 result="planned"
  .: result:text tasks:list tasks[]:object tick:object commit:null pull_request:null incomplete:null anchor:null
    anchor_failed:null
  .tasks[]: task:text result:text reason:text
  .tick: ticks:int tick:int dry_run:bool removed:list merged:list proposed:list drafted:list conflicts:list moved:list
    stale:list expired:list replay:object plan:list plan[]:text
  .tick.replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number
    replayed:text
github sweep:
  outcome: exit=0 result="pushed"
  .: result:text tasks:list tasks[]:object tick:object commit:text pull_request:null incomplete:null anchor:text
    anchor_failed:null
  .tasks[]: task:text result:text reason:text
  .tick: ticks:int tick:int dry_run:bool removed:list merged:list proposed:list drafted:list conflicts:list moved:list
    stale:list expired:list replay:object plan:list plan[]:text
  .tick.replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number
    replayed:text
verify --base {head}:
  outcome: exit=0 ok=true
  .: ok:bool base:text added:int problems:object
'verify --base {swept} # an event is gone':
  outcome: exit=1 ok=false
  .: ok:bool base:text added:int problems:object
  .problems: '*:text'
