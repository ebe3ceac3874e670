list:
  outcome: exit=0
  .: lessons:list lessons[]:object
  .lessons[]: id:text text:text when:null|text kind:text paths:list paths[]:text origin:text source:null|text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null flags:list flags[]:object moved:object derived:list replaces:null|text
    draft:bool
  .lessons[].flags[]: kind:text reason:text other:null|text
  .lessons[].moved: '*:text'
list --all:
  outcome: exit=0
  .: lessons:list lessons[]:object
  .lessons[]: id:text text:text when:null|text kind:text paths:list paths[]:text origin:text source:null|text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null|text flags:list moved:object derived:list replaces:null|text
    draft:bool flags[]:object derived[]:text
  .lessons[].flags[]: kind:text reason:text other:null|text
  .lessons[].moved: '*:text'
review:
  outcome: exit=0
  .: lessons:list lessons[]:object
  .lessons[]: id:text text:text when:null|text kind:text paths:list paths[]:text origin:text source:null|text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null flags:list flags[]:object moved:object derived:list replaces:null|text
    draft:bool derived[]:text
  .lessons[].flags[]: kind:text reason:text other:null|text
  .lessons[].moved: '*:text'
stats:
  outcome: exit=0 pinned=1
  .: lessons:int active:int held:int removed:int merged:int superseded:int forgotten:int pinned:int energy:number
    tickets:int pending:int tasks:int regressions:int ticks:int records:int faults:object hash:text
why {lesson}:
  outcome: exit=0 status="active" pinned=false kind="fact" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:text last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list flags[]:object moved:object derived:list replaces:text draft:bool history:list history[]:object
    versions:list versions[]:text absorbed:list notes:list tasks_behind:list
  .flags[]: kind:text reason:text other:null
  .moved: '*:text'
  .history[]: at:text tick:int lesson:text record:text cause:text change:number energy:number status:text reason:text
why {keeper}:
  outcome: exit=0 status="active" pinned=false kind="fact" origin="user"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool history:list history[]:object versions:list
    absorbed:list absorbed[]:text notes:list tasks_behind:list
  .history[]: at:text tick:int lesson:text record:text cause:text change:number energy:number status:text reason:text
export:
  outcome: exit=0 type="darwin-memo\u0020export"
  .: format:int type:text exported:text config:object stats:object lessons:list lessons[]:object tickets:list tickets[]:object
    records:list records[lesson]:object records[replacement]:object records[decision]:object records[forgetting]:object
    records[ticket]:object records[consultation]:object records[rebinding]:object records[feedback]:object records[settlement]:object
    records[abandonment]:object records[abstention]:object records[tick]:object name:text remote:null
  .config: format:int repository:text default_branch:text lock_timeout:number strict:bool evaluation:object economy:object
    recall:object replay:object holdout:object anchor:object
  .config.evaluation: root:text paths:list paths[]:text args:list command:text junit:text shards:int python:null
    setup:null timeout:number reruns:int
  .config.economy: start:number cap:number stake:number served_share:number clean_tasks:int full_blame:bool repeat_weight:number
    spared_after:int rest:number refute_cost:number ticket_expiry:int credit_reproductions:bool reproduction_weight:number
    lifetimes:object
  .config.economy.lifetimes: fact:int decision:int correction:int state:int event:int preference:null identity:null
  .config.recall: limit:int floor:number tokens:int brief_tokens:int
  .config.replay: preset:text cap:null batch:int repeats:int
  .config.holdout: share:number seed:int
  .config.anchor: network:text days:int signer:null
  .stats: lessons:int active:int held:int removed:int merged:int superseded:int forgotten:int pinned:int energy:number
    tickets:int pending:int tasks:int regressions:int ticks:int records:int faults:object hash:text
  .lessons[]: id:text text:text when:null|text kind:text paths:list paths[]:text origin:text source:null|text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null|text flags:list moved:object derived:list replaces:null|text
    draft:bool flags[]:object derived[]:text
  .lessons[].flags[]: kind:text reason:text other:null|text
  .lessons[].moved: '*:text'
  .tickets[]: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:null|text opened:text
    lessons:list lessons[]:text applied:list|null applied[]:text shares:object abstained:null|text settlement:null|text
    withheld:list
  .tickets[].shares: '*:number'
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
task list --all:
  outcome: exit=0
  .: tickets:list tickets[]:object
  .tickets[]: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:null|text opened:text
    lessons:list lessons[]:text applied:list|null applied[]:text shares:object abstained:null|text settlement:null|text
    withheld:list
  .tickets[].shares: '*:number'
export --out ../export.json:
  outcome: exit=0
  .: out:text records:int
export --html:
  outcome: exit=0
  .: out:text records:int
export --html ../page.html:
  outcome: exit=0
  .: out:text records:int
? search {query} --path shop/rate.txt --limit 1 --kind fact --status all --since 2020-01-01 --until 2999-01-01 --as-of
  2999-01-01 --explain
: outcome: exit=0
  .: lessons:list lessons[]:object
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number pinned:bool reason:text ticks_left:null created:text last_seen:null last_confirmed:null tasks:int
    broke:int disputed:bool successor:text flags:list moved:object derived:list replaces:null draft:bool relevance:number
    explanation:object
  .lessons[].explanation: relevance:number words:number meaning:null matched:list matched[]:text passage:text scope:text
query {query} --path shop/rate.txt --task new --limit 1 --explain:
  outcome: exit=0
  .: ticket:text lessons:list lessons[]:object omitted:int notice:text holdout:bool
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number pinned:bool reason:text ticks_left:int created:text last_seen:text last_confirmed:text tasks:int
    broke:int disputed:bool successor:null flags:list flags[]:object moved:object derived:list replaces:text draft:bool
    relevance:number explanation:object
  .lessons[].flags[]: kind:text reason:text other:null
  .lessons[].moved: '*:text'
  .lessons[].explanation: relevance:number words:number meaning:null matched:list matched[]:text passage:text scope:text
query sourdough:
  outcome: exit=0
  .: ticket:null lessons:list omitted:int notice:null holdout:bool
why ffffffffffffffff:
  outcome: exit=1
  .: error:text
add 'Refunds need the order id.' --when Refunding --kind decision --path 'shop/*' --source Support --origin agent:
  outcome: exit=0 status="active" duplicate=false pinned=false kind="decision" origin="agent"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool duplicate:bool
'add ''Refunds need the order id.'' --path ''shop/*'' # again':
  outcome: exit=0 status="active" duplicate=true pinned=false kind="decision" origin="agent"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool duplicate:bool
add 'Refunds need the receipt.' --replaces {id}:
  outcome: exit=0 status="active" duplicate=false pinned=false kind="fact" origin="user"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool duplicate:bool
edit {id} 'Refunds need a receipt.' --when Always --kind state --path 'tests/*':
  outcome: exit=0 status="active" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
edit {id} --text 'Refunds need two receipts.':
  outcome: exit=0 status="active" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
pin {id} --note Because:
  outcome: exit=0 status="active" pinned=true kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:null created:text last_seen:null last_confirmed:null tasks:int broke:int
    disputed:bool successor:null flags:list moved:object derived:list replaces:text draft:bool
unpin {id} --note Because:
  outcome: exit=0 status="active" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
confirm {id} --note Because:
  outcome: exit=0 status="active" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
refute {id} --note Because:
  outcome: exit=0 status="active" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
remove {id} --note Because:
  outcome: exit=0 status="removed" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:null created:text last_seen:null last_confirmed:text tasks:int broke:int
    disputed:bool successor:null flags:list moved:object derived:list replaces:text draft:bool
restore {id} --note Because:
  outcome: exit=0 status="active" pinned=false kind="state" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
approve {held} --note Because:
  outcome: exit=0 status="active" pinned=false kind="fact" origin="external"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool
reject {id} --note Because:
  outcome: exit=0 status="removed" pinned=false kind="fact" origin="external"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:null created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool
forget {id}:
  outcome: exit=1
  .: error:text
forget {id} --yes:
  outcome: exit=0
  .: forgotten:list forgotten[]:text derived:list derived[]:object keys_destroyed:int notice:text
  .derived[]: kind:text id:text erased:bool advice:text
