Memory.trial:
  .: cost:number done:int id:text planned:int ran:int stopped:text study:object tasks:list tasks[]:object
  .study: agent:text comparison:object id:text title:text warnings:list
  .study.comparison: arms:list arms[]:object differences:list differences[]:object more_tasks:int summary:text verdict:text
  .study.comparison.arms[]: abstained:int arm:text cost_per_resolved:object regressions:object runs:int served:number
    success:object tasks:int tokens:number
  .study.comparison.arms[].cost_per_resolved: high:null low:null value:number
  .study.comparison.arms[].regressions: high:number low:number value:number
  .study.comparison.arms[].success: high:number low:number value:number
  .study.comparison.differences[]: against:text cost_per_resolved:object regressions:object success:object
  .study.comparison.differences[].cost_per_resolved: high:null low:null value:number
  .study.comparison.differences[].regressions: high:number low:number value:number
  .study.comparison.differences[].success: high:number low:number value:number
  .tasks[]: cases:list cases[]:text commit:text excused:list files:list files[]:text parent:text settings:text text:text
Memory.report:
  .: studies:list studies[]:object verdict:text
  .studies[]: agent:text comparison:object id:text title:text warnings:list
  .studies[].comparison: arms:list arms[]:object differences:list differences[]:object more_tasks:int summary:text
    verdict:text
  .studies[].comparison.arms[]: abstained:int arm:text cost_per_resolved:object regressions:object runs:int served:number
    success:object tasks:int tokens:number
  .studies[].comparison.arms[].cost_per_resolved: high:null low:null value:number
  .studies[].comparison.arms[].regressions: high:number low:number value:number
  .studies[].comparison.arms[].success: high:number low:number value:number
  .studies[].comparison.differences[]: against:text cost_per_resolved:object regressions:object success:object
  .studies[].comparison.differences[].cost_per_resolved: high:null low:null value:number
  .studies[].comparison.differences[].regressions: high:number low:number value:number
  .studies[].comparison.differences[].success: high:number low:number value:number
Memory.tick:
  outcome: dry_run=false
  .: conflicts:list conflicts[]:list conflicts[][]:text drafted:list drafted[]:text dry_run:bool expired:list expired[]:text
    merged:list merged[]:object moved:list moved[]:text plan:list plan[]:text proposed:list proposed[]:text removed:list
    removed[]:text replay:object stale:list stale[]:text tick:int ticks:int
  .merged[]: into:text lesson:text
  .replay: batch:int beta:number cap:number diversity:number episodes:int over_replayed:number replayed:text sharp:number
Memory.what_if:
  .: actual:object label:text lessons:list missed:int replay:bool replayed:object tasks:int ticks:int
  .actual: superseded:int active:int held:int removed:int merged:int
  .replayed: superseded:int active:int held:int removed:int merged:int
Memory.import_files:
  outcome: dry_run=true
  .: added:int dry_run:bool duplicates:int files:list files[]:text held:int preview:list preview[]:object removed:int
  .preview[]: kind:text origin:text paths:list source:text text:text when:null
Memory.connect:
  outcome: dry_run=false
  .: client:text dry_run:bool files:list files[]:text unchanged:list
Memory.render:
  .: block:text changed:bool file:text lessons:list lessons[]:text omitted:int
Memory.index:
  .: embedded:int lessons:int model:null
Memory.stats:
  outcome: pinned=1
  .: active:int energy:number faults:object forgotten:int hash:text held:int lessons:int merged:int pending:int
    pinned:int records:int regressions:int removed:int superseded:int tasks:int tickets:int ticks:int
Memory.doctor:
  outcome: ok=false
  .: findings:list findings[]:object ok:bool
  .findings[]: check:text level:text message:text remedy:null|text
Memory.review:
  .: result:list result[]:object
  .result[]: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list flags[]:object
    id:text kind:text last_confirmed:null|text last_seen:null|text moved:object origin:text paths:list paths[]:text
    pinned:bool reason:text replaces:null|text source:null|text status:text successor:null tasks:int text:text ticks_left:int|null
    when:null|text derived[]:text
  .result[].flags[]: kind:text other:null|text reason:text
  .result[].moved: '*:text'
Memory.export:
  outcome: type="darwin-memo\u0020export"
  .: config:object exported:text format:int lessons:list lessons[]:object name:text records:list records[lesson]:object
    records[replacement]:object records[decision]:object records[forgetting]:object records[ticket]:object records[consultation]:object
    records[rebinding]:object records[feedback]:object records[settlement]:object records[abandonment]:object records[abstention]:object
    records[tick]:object remote:null stats:object tickets:list tickets[]:object type:text
  .config: anchor:object default_branch:text economy:object evaluation:object format:int holdout:object lock_timeout:number
    recall:object replay:object repository:text strict:bool
  .config.anchor: days:int network:text signer:null
  .config.economy: cap:number clean_tasks:int credit_reproductions:bool full_blame:bool lifetimes:object refute_cost:number
    repeat_weight:number reproduction_weight:number rest:number served_share:number spared_after:int stake:number
    start:number ticket_expiry:int
  .config.economy.lifetimes: correction:int decision:int event:int fact:int identity:null preference:null state:int
  .config.evaluation: args:list command:text junit:text paths:list paths[]:text python:null reruns:int root:text
    setup:null shards:int timeout:number
  .config.holdout: seed:int share:number
  .config.recall: brief_tokens:int floor:number limit:int tokens:int
  .config.replay: batch:int cap:null preset:text repeats:int
  .lessons[]: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text
    last_confirmed:null|text last_seen:null|text moved:object origin:text paths:list paths[]:text pinned:bool reason:text
    replaces:null|text source:null|text status:text successor:null|text tasks:int text:text ticks_left:int|null
    when:null|text flags[]:object derived[]:text
  .lessons[].flags[]: kind:text other:null|text reason:text
  .lessons[].moved: '*:text'
  .records[lesson]: type:text format:int id:text seq:int at:text text:text when:text kind:text paths:list paths[]:text
    origin:text source:text start:int|number salt:text replaces:text held:text derived:list derived[]:text
  .records[replacement]: type:text format:int id:text seq:int at:text lesson:text
  .records[decision]: type:text format:int id:text seq:int at:text action:text lesson:text energy:number rest:int
    note:text
  .records[forgetting]: type:text format:int id:text seq:int at:text lessons:object
  .records[forgetting].lessons: '*:text'
  .records[ticket]: type:text format:int id:text seq:int at:text repository:text task:text caller:text binding:object
    served:list served[]:text
  .records[ticket].binding: commit:text fingerprint:text paths:list paths[]:text chosen:bool tests:null
  .records[consultation]: type:text format:int id:text seq:int at:text ticket:text served:list served[]:text
  .records[rebinding]: type:text format:int id:text seq:int at:text ticket:text binding:object
  .records[rebinding].binding: commit:text fingerprint:text paths:list paths[]:text chosen:bool tests:text
  .records[feedback]: type:text format:int id:text seq:int at:text by:text ticket:text applied:list applied[]:text
    only:bool disputed:list
  .records[settlement]: type:text format:int id:text seq:int at:text tickets:list tickets[]:text by:text repository:text
    task:text base:text head:text fingerprint:text accepted:bool cap:number entries:list entries[]:object reports:list
    reports[]:text run:text fixed:object broke:object flaky:object waived:object reproduced:object changed:list
    changed[]:text
  .records[settlement].entries[]: lesson:text share:number change:number blame:number weight:number rest:int
  .records[settlement].fixed: count:int ids:list ids[]:text
  .records[settlement].broke: count:int ids:list ids[]:text
  .records[settlement].flaky: count:int ids:list
  .records[settlement].waived: count:int ids:list
  .records[settlement].reproduced: count:int ids:list
  .records[abandonment]: type:text format:int id:text seq:int at:text ticket:text
  .records[abstention]: type:text format:int id:text seq:int at:text tickets:list tickets[]:text by:text reason:text
    head:text
  .records[tick]: type:text format:int id:text seq:int at:text number:int day:text cap:number upkeep:object enrolled:list
    enrolled[]:text expired:list expired[]:text merged:list merged[]:object removed:list cited:list cited[]:object
    replay:object proposed:list proposed[]:object conflicts:list conflicts[]:list conflicts[][]:text reconciled:list
    removed[]:text
  .records[tick].upkeep: fact:number decision:number correction:number state:number event:number
  .records[tick].merged[]: lesson:text into:text
  .records[tick].cited[]: lesson:text moved:object gone:list gone[]:text
  .records[tick].cited[].moved: '*:text'
  .records[tick].replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number
    replayed:text
  .records[tick].proposed[]: lesson:text keys:list keys[]:text
  .stats: active:int energy:number faults:object forgotten:int hash:text held:int lessons:int merged:int pending:int
    pinned:int records:int regressions:int removed:int superseded:int tasks:int tickets:int ticks:int
  .tickets[]: abstained:null|text applied:list|null applied[]:text base:text fingerprint:text id:text lessons:list
    lessons[]:text opened:text paths:list paths[]:text settlement:null|text shares:object status:text task:text
    tests:null|text withheld:list
  .tickets[].shares: '*:number'
Memory.list:
  .: result:list result[]:object
  .result[]: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text
    last_confirmed:null|text last_seen:null|text moved:object origin:text paths:list paths[]:text pinned:bool reason:text
    replaces:null|text source:null|text status:text successor:null|text tasks:int text:text ticks_left:int|null
    when:null|text flags[]:object derived[]:text
  .result[].flags[]: kind:text other:null|text reason:text
  .result[].moved: '*:text'
Memory.why:
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: absorbed:list broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list flags[]:object
    history:list history[]:object id:text kind:text last_confirmed:text last_seen:text moved:object notes:list origin:text
    paths:list paths[]:text pinned:bool reason:text replaces:text source:text status:text successor:null tasks:int
    tasks_behind:list text:text ticks_left:int versions:list versions[]:text when:text
  .flags[]: kind:text other:null reason:text
  .history[]: at:text cause:text change:number energy:number lesson:text reason:text record:text status:text tick:int
  .moved: '*:text'
Memory.search:
  .: result:list result[]:object
  .result[]: broke:int created:text derived:list disputed:bool draft:bool energy:number explanation:object flags:list
    flags[]:object id:text kind:text last_confirmed:text last_seen:text moved:object origin:text paths:list paths[]:text
    pinned:bool reason:text relevance:number replaces:text source:text status:text successor:null tasks:int text:text
    ticks_left:int when:text
  .result[].explanation: matched:list matched[]:text meaning:null passage:text relevance:number scope:text words:number
  .result[].flags[]: kind:text other:null reason:text
  .result[].moved: '*:text'
Memory.query:
  .: holdout:bool lessons:list lessons[]:object notice:text omitted:int ticket:text
  .lessons[]: broke:int created:text derived:list disputed:bool draft:bool energy:number explanation:object flags:list
    flags[]:object id:text kind:text last_confirmed:text last_seen:text moved:object origin:text paths:list paths[]:text
    pinned:bool reason:text relevance:number replaces:text source:text status:text successor:null tasks:int text:text
    ticks_left:int when:text
  .lessons[].explanation: matched:list matched[]:text meaning:null passage:text relevance:number scope:null words:number
  .lessons[].flags[]: kind:text other:null reason:text
  .lessons[].moved: '*:text'
Memory.applied:
  .: applied:list applied[]:text disputed:list noted:bool ticket:text
Memory.bind:
  outcome: status="pending"
  .: abstained:null applied:list applied[]:text base:text fingerprint:text id:text lessons:list lessons[]:text opened:text
    paths:list paths[]:text settlement:null shares:object status:text task:text tests:text withheld:list
  .shares: '*:number'
Memory.evaluate:
  outcome: result="evaluated"
  .: base:text broke:list broke[]:text cases:int fingerprint:text fixed:list fixed[]:text flaky:list head:text left_out:object
    lessons:list lessons[]:object moved:bool reason:text report:text reproduced:list result:text settlement:null
    task:text tickets:list tickets[]:text waivable:list waived:list
  .lessons[]: blame:number change:number energy:number id:text rest:int share:number text:text
Memory.settle:
  outcome: result="settled"
  .: base:text broke:list broke[]:text cases:int fingerprint:text fixed:list fixed[]:text flaky:list head:text left_out:object
    lessons:list lessons[]:object moved:bool reason:text report:null reproduced:list result:text settlement:text
    task:text tickets:list tickets[]:text waivable:list waived:list
  .lessons[]: blame:number change:number energy:number id:text rest:int share:number text:text
Memory.abandon:
  outcome: status="abandoned"
  .: abstained:null applied:null base:text fingerprint:text id:text lessons:list lessons[]:text opened:text paths:list
    paths[]:text settlement:null shares:object status:text task:text tests:null withheld:list
  .shares: '*:number'
Memory.settle_ci, abstaining:
  outcome: result="abstained"
  .: base:text broke:list cases:int fingerprint:text fixed:list flaky:list head:text left_out:object lessons:list
    lessons[]:object moved:bool reason:text report:null reproduced:list result:text settlement:null task:text tickets:list
    tickets[]:text waivable:list waived:list
  .lessons[]: blame:number change:int energy:number id:text rest:int share:number text:text
Memory.settle_ci:
  outcome: result="settled"
  .: base:text broke:list broke[]:text cases:int fingerprint:text fixed:list fixed[]:text flaky:list head:text left_out:object
    lessons:list lessons[]:object moved:bool reason:text report:null reproduced:list result:text settlement:text
    task:text tickets:list tickets[]:text waivable:list waived:list
  .lessons[]: blame:number change:number energy:number id:text rest:int share:number text:text
Memory.tickets:
  .: result:list result[]:object
  .result[]: abstained:null|text applied:list|null applied[]:text base:text fingerprint:text id:text lessons:list
    lessons[]:text opened:text paths:list paths[]:text settlement:null|text shares:object status:text task:text
    tests:null|text withheld:list
  .result[].shares: '*:number'
Memory.add:
  outcome: status="active" duplicate=false pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool duplicate:bool energy:number flags:list id:text
    kind:text last_confirmed:null last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text
    replaces:null source:text status:text successor:null tasks:int text:text ticks_left:int when:text
Memory.edit:
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:null
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:int when:text
Memory.pin:
  outcome: status="active" pinned=true kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:null
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:null when:text
Memory.unpin:
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:null
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:int when:text
Memory.confirm:
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:text
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:int when:text
Memory.refute:
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:text
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:int when:text
Memory.remove:
  outcome: status="removed" pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:text
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:null when:text
Memory.restore:
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:text
    last_seen:null moved:object origin:text paths:list paths[]:text pinned:bool reason:text replaces:text source:text
    status:text successor:null tasks:int text:text ticks_left:int when:text
Memory.approve:
  outcome: status="active" pinned=false kind="fact" origin="external"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:null
    last_seen:null moved:object origin:text paths:list pinned:bool reason:text replaces:null source:null status:text
    successor:null tasks:int text:text ticks_left:int when:null
Memory.reject:
  outcome: status="removed" pinned=false kind="fact" origin="external"
  .: broke:int created:text derived:list disputed:bool draft:bool energy:number flags:list id:text kind:text last_confirmed:null
    last_seen:null moved:object origin:text paths:list pinned:bool reason:text replaces:null source:null status:text
    successor:null tasks:int text:text ticks_left:null when:null
Memory.forget:
  .: derived:list derived[]:object forgotten:list forgotten[]:text keys_destroyed:int notice:text
  .derived[]: advice:text erased:bool id:text kind:text
Memory.history.ingest:
  .: added:int files:int known:int skipped:int
Memory.history.digest:
  .: made:list made[]:object pending:int
  .made[]: level:text period:text text:text
Memory.history.search:
  .: result:list result[]:object
  .result[]: at:text conversation:text excerpt:text id:text relevance:number role:text sitting:text text:text
Memory.history.day:
  .: day:text digest:object notes:list sittings:list sittings[]:object
  .digest: level:text period:text text:text
  .sittings[]: conversation:text end:text id:text messages:int opening:text start:text
Memory.history.show:
  .: digest:object messages:list messages[]:object
  .digest: level:text period:text text:text
  .messages[]: at:text conversation:text id:text role:text sitting:text text:text
Memory.history.note:
  outcome: origin="user"
  .: at:text id:text lessons:list origin:text text:text
Memory.history.day, with notes:
  .: day:text digest:object notes:list notes[]:object sittings:list
  .digest: level:text period:text text:text
  .notes[]: at:text conversation:text id:text role:text sitting:text text:text
Memory.history.forget:
  .: messages:int notice:text
