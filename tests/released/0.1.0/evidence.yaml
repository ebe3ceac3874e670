'report # nothing measured':
  outcome: exit=0
  .: verdict:text studies:list
trial --dry-run --tasks 2 --depth 50:
  outcome: exit=0
  .: id:text stopped:text tasks:list tasks[]:object planned:int done:int ran:int cost:null study:null
  .tasks[]: commit:text parent:text text:text files:list files[]:text cases:list cases[]:text excused:list settings:text
? trial --agent {agent} --tasks 2 --repeats 1 --include-later --budget 100 --max-runs 50 --max-minutes 60 --agent-timeout
  600 --seed 1
: outcome: exit=0
  .: id:text stopped:text tasks:list tasks[]:object planned:int done:int ran:int cost:number study:object
  .tasks[]: commit:text parent:text text:text files:list files[]:text cases:list cases[]:text excused:list settings:text
  .study: id:text title:text comparison:object warnings:list agent:text
  .study.comparison: verdict:text summary:text more_tasks:int arms:list arms[]:object differences:list differences[]:object
  .study.comparison.arms[]: arm:text tasks:int runs:int abstained:int success:object regressions:object served:number
    tokens:number cost_per_resolved:object
  .study.comparison.arms[].success: value:number low:number high:number
  .study.comparison.arms[].regressions: value:number low:number high:number
  .study.comparison.arms[].cost_per_resolved: value:number low:null high:null
  .study.comparison.differences[]: against:text success:object regressions:object cost_per_resolved:object
  .study.comparison.differences[].success: value:number low:number high:number
  .study.comparison.differences[].regressions: value:number low:number high:number
  .study.comparison.differences[].cost_per_resolved: value:number low:null high:null
report --trial {id}:
  outcome: exit=0
  .: verdict:text studies:list studies[]:object
  .studies[]: id:text title:text comparison:object warnings:list agent:text
  .studies[].comparison: verdict:text summary:text more_tasks:int arms:list arms[]:object differences:list differences[]:object
  .studies[].comparison.arms[]: arm:text tasks:int runs:int abstained:int success:object regressions:object served:number
    tokens:number cost_per_resolved:object
  .studies[].comparison.arms[].success: value:number low:number high:number
  .studies[].comparison.arms[].regressions: value:number low:number high:number
  .studies[].comparison.arms[].cost_per_resolved: value:number low:null high:null
  .studies[].comparison.differences[]: against:text success:object regressions:object cost_per_resolved:object
  .studies[].comparison.differences[].success: value:number low:number high:number
  .studies[].comparison.differences[].regressions: value:number low:number high:number
  .studies[].comparison.differences[].cost_per_resolved: value:number low:null high:null
tick --count 3 --dry-run:
  outcome: exit=0 dry_run=true
  .: ticks:int tick:int dry_run:bool removed:list removed[]:text merged:list merged[]:object proposed:list proposed[]:text
    drafted:list drafted[]:text conflicts:list conflicts[]:list conflicts[][]:text moved:list moved[]:text stale:list
    stale[]:text expired:list expired[]:text replay:object plan:list plan[]:text
  .merged[]: lesson:text into:text
  .replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number replayed:text
tick --count 3:
  outcome: exit=0 dry_run=false
  .: ticks:int tick:int dry_run:bool removed:list removed[]:text merged:list merged[]:object proposed:list proposed[]:text
    drafted:list drafted[]:text conflicts:list conflicts[]:list conflicts[][]:text moved:list moved[]:text stale:list
    stale[]:text expired:list expired[]:text replay:object plan:list plan[]:text
  .merged[]: lesson:text into:text
  .replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number replayed:text
tick --if-due --dry-run:
  outcome: exit=0 dry_run=true
  .: ticks:int tick:int dry_run:bool removed:list merged:list proposed:list drafted:list conflicts:list moved:list
    stale:list expired:list replay:null plan:list
report --what-if ../other.yaml:
  outcome: exit=0
  .: replay:bool label:text tasks:int ticks:int actual:object replayed:object missed:int lessons:list lessons[]:object
  .actual: superseded:int active:int held:int removed:int merged:int
  .replayed: superseded:int removed:int active:int held:int merged:int
  .lessons[]: id:text text:text status:text energy:number replayed_status:text replayed_energy:number
