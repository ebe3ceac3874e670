ui {store} --port 0 --no-open:
  .: url:text api:text token:text mcp:text agent_token:text
POST /api/feedback (disputed, note):
  outcome: http=200
  .: ticket:null applied:null disputed:list disputed[]:text noted:bool
GET /api/ticks:
  outcome: http=200
  .: ticks:list ticks[]:object total:int next:null
  .ticks[]: id:text number:int day:text upkeep:number payers:int rates:object expired:int removed:list merged:list
    proposed:list flagged:list replay:object removed[]:object merged[]:object proposed[]:object flagged[]:object
  .ticks[].rates: fact:number decision:number correction:number state:number event:number
  .ticks[].replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number
    replayed:text
  .ticks[].removed[]: id:text text:text status:text
  .ticks[].merged[]: lesson:object into:object
  .ticks[].merged[].lesson: id:text text:text status:text
  .ticks[].merged[].into: id:text text:text status:text
  .ticks[].proposed[]: id:text text:text status:text
  .ticks[].flagged[]: id:text text:text status:text
GET /api/status:
  outcome: http=200
  .: name:text remote:null read_only:bool edition:text
GET /api/overview:
  outcome: http=200
  .: stats:object waiting:list waiting[]:object course:list course[]:object last_tick:object anchor:object
  .stats: lessons:int active:int held:int removed:int merged:int superseded:int forgotten:int pinned:int energy:number
    tickets:int pending:int tasks:int regressions:int ticks:int records:int faults:object hash:text
  .waiting[]: need:text count:int lessons:list lessons[]:object
  .waiting[].lessons[]: id:text text:text when:null|text kind:text paths:list origin:text source:null|text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null flags:list moved:object derived:list replaces:null|text draft:bool
    spark:list spark[]:number needs:list needs[]:text changed:text derived[]:text flags[]:object paths[]:text
  .waiting[].lessons[].flags[]: kind:text reason:text other:null|text
  .waiting[].lessons[].moved: '*:text'
  .course[]: tick:int day:text active:int held:int removed:int fixed:int clean:int broke:int
  .last_tick: id:text number:int day:text upkeep:number payers:int rates:object expired:int removed:list merged:list
    proposed:list flagged:list replay:object
  .last_tick.rates: fact:number decision:number correction:number state:number event:number
  .last_tick.replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number
    replayed:text
  .anchor: id:text at:text network:text signer:text signature:text root:text records:int bundle:null since:object
  .anchor.since: added:int forgotten:list edited:list altered:list dropped:list
GET /api/doctor:
  outcome: http=200 ok=false
  .: ok:bool findings:list findings[]:object
  .findings[]: check:text level:text message:text remedy:null|text
GET /api/report:
  outcome: http=200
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
GET /api/search?q=billing:
  outcome: http=200
  .: lessons:list lessons[]:object total:int next:null
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number pinned:bool reason:text ticks_left:int created:text last_seen:text last_confirmed:text tasks:int
    broke:int disputed:bool successor:null flags:list flags[]:object moved:object derived:list replaces:text draft:bool
    relevance:number explanation:object
  .lessons[].flags[]: kind:text reason:text other:null
  .lessons[].moved: '*:text'
  .lessons[].explanation: relevance:number words:number meaning:null matched:list matched[]:text passage:text scope:null
GET /api/lessons?status=all:
  outcome: http=200
  .: lessons:list lessons[]:object total:int next:null
  .lessons[]: id:text text:text when:null|text kind:text paths:list paths[]:text origin:text source:null|text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null|text flags:list flags[]:object moved:object derived:list replaces:null|text
    draft:bool spark:list spark[]:number needs:list needs[]:text changed:text derived[]:text
  .lessons[].flags[]: kind:text reason:text other:null|text
  .lessons[].moved: '*:text'
GET /api/tasks:
  outcome: http=200
  .: tasks:list tasks[]:object total:int next:null
  .tasks[]: id:text name:text status:text at:text tickets:list tickets[]:text base:text fingerprint:text lessons:list
    lessons[]:object head:null|text by:null|text run:null|text pull_request:null reason:null|text accepted:bool|null
    reports:list changed:list cases:object withheld:int reports[]:text changed[]:text
  .tasks[].lessons[]: lesson:object share:number change:int|number blame:number rest:int weight:number
  .tasks[].lessons[].lesson: id:text text:text status:text
  .tasks[].cases: broke:object fixed:object flaky:object waived:object reproduced:object
  .tasks[].cases.broke: count:int ids:list ids[]:text
  .tasks[].cases.fixed: count:int ids:list ids[]:text
  .tasks[].cases.flaky: count:int ids:list
  .tasks[].cases.waived: count:int ids:list
  .tasks[].cases.reproduced: count:int ids:list
GET /api/lessons/{lesson}:
  outcome: http=200 status="active" pinned=false kind="fact" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:text last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list flags[]:object moved:object derived:list replaces:text draft:bool history:list history[]:object
    versions:list versions[]:text absorbed:list notes:list notes[]:object tasks_behind:list other_tasks:int other_broke:int
    related:object
  .flags[]: kind:text reason:text other:null
  .moved: '*:text'
  .history[]: at:text tick:int lesson:text record:text cause:text change:number energy:number status:text reason:text
  .notes[]: id:text at:text text:text origin:text lessons:list lessons[]:text
  .related: '*:object'
  .related.*: id:text text:text status:text
GET /api/lessons/{lesson}/family:
  outcome: http=200
  .: lessons:list lessons[]:object
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text
    tasks:int broke:int disputed:bool successor:null|text flags:list flags[]:object moved:object derived:list replaces:null|text
    draft:bool
  .lessons[].flags[]: kind:text reason:text other:null
  .lessons[].moved: '*:text'
GET /api/tasks/{settlement}:
  outcome: http=200 status="settled"
  .: id:text name:text status:text at:text tickets:list tickets[]:text base:text fingerprint:text lessons:list lessons[]:object
    head:text by:text run:text pull_request:null reason:null accepted:bool reports:list reports[]:text changed:list
    changed[]:text cases:object withheld:int
  .lessons[]: lesson:object share:number change:number blame:number rest:int weight:number
  .lessons[].lesson: id:text text:text status:text
  .cases: broke:object fixed:object flaky:object waived:object reproduced:object
  .cases.broke: count:int ids:list ids[]:text
  .cases.fixed: count:int ids:list ids[]:text
  .cases.flaky: count:int ids:list
  .cases.waived: count:int ids:list
  .cases.reproduced: count:int ids:list
GET /api/ticks/{tick}:
  outcome: http=200
  .: id:text number:int day:text upkeep:number payers:int rates:object expired:int removed:list merged:list merged[]:object
    proposed:list proposed[]:object flagged:list flagged[]:object replay:object
  .rates: fact:number decision:number correction:number state:number event:number
  .merged[]: lesson:object into:object
  .merged[].lesson: id:text text:text status:text
  .merged[].into: id:text text:text status:text
  .proposed[]: id:text text:text status:text
  .flagged[]: id:text text:text status:text
  .replay: episodes:int batch:int cap:number sharp:number diversity:number over_replayed:number beta:number replayed:text
GET /api/records/{settlement}:
  outcome: http=200 type="settlement"
  .: type:text format:int id:text seq:int at:text tickets:list tickets[]:text by:text repository:text task:text
    base:text head:text fingerprint:text accepted:bool cap:number entries:list entries[]:object reports:list reports[]:text
    run:text pull_request:null fixed:object broke:object flaky:object waived:object reproduced:object changed:list
    changed[]:text
  .entries[]: lesson:text share:number change:number blame:number weight:number rest:int
  .fixed: count:int ids:list ids[]:text
  .broke: count:int ids:list ids[]:text
  .flaky: count:int ids:list
  .waived: count:int ids:list
  .reproduced: count:int ids:list
GET /api/lessons/{twin}:
  outcome: http=200 status="active" pinned=false kind="fact" origin="user"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool history:list history[]:object versions:list
    absorbed:list absorbed[]:text notes:list tasks_behind:list other_tasks:int other_broke:int related:object
  .history[]: at:text tick:int lesson:text record:text cause:text change:number energy:number status:text reason:text
  .related: '*:object'
  .related.*: id:text text:text status:text
GET /api/lessons?q=Decimal&status=all&sort=created&order=asc&limit=1:
  outcome: http=200
  .: lessons:list lessons[]:object total:int next:int
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number pinned:bool reason:text ticks_left:null created:text last_seen:null last_confirmed:null tasks:int
    broke:int disputed:bool successor:text flags:list moved:object derived:list replaces:null draft:bool spark:list
    spark[]:number needs:list changed:text
GET /api/lessons/ffffffffffffffff:
  outcome: http=404
  .: error:text
GET /api/lessons?limit=0:
  outcome: http=400
  .: error:text
GET /api/lessons/{lesson}?as_of=2020-01-01:
  outcome: http=404
  .: error:text
GET /api/tasks/{settlement}?as_of=2020-01-01:
  outcome: http=404
  .: error:text
GET /api/ticks/{tick}?as_of=2020-01-01:
  outcome: http=404
  .: error:text
POST /api/query (query, paths, task, limit):
  outcome: http=200
  .: ticket:text lessons:list lessons[]:object omitted:int notice:text holdout:bool
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number pinned:bool reason:text ticks_left:int created:text last_seen:text last_confirmed:text tasks:int
    broke:int disputed:bool successor:null flags:list flags[]:object moved:object derived:list replaces:text draft:bool
    relevance:number explanation:object
  .lessons[].flags[]: kind:text reason:text other:null
  .lessons[].moved: '*:text'
  .lessons[].explanation: relevance:number words:number meaning:null matched:list matched[]:text passage:text scope:text
POST /api/feedback (ticket, applied):
  outcome: http=200
  .: ticket:text applied:list applied[]:text disputed:list noted:bool
POST /api/lessons (text):
  outcome: http=200 status="active" duplicate=false pinned=false kind="fact" origin="user"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool duplicate:bool
POST /api/lessons (text, source, origin, replaces, when, kind, paths):
  outcome: http=200 status="active" duplicate=false pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool duplicate:bool
POST /api/lessons/{id}/edit (text, when, kind, paths):
  outcome: http=200 status="active" pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{id}/pin (note):
  outcome: http=200 status="active" pinned=true kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:null created:text last_seen:null last_confirmed:null tasks:int broke:int
    disputed:bool successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{id}/unpin (note):
  outcome: http=200 status="active" pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{id}/confirm (note):
  outcome: http=200 status="active" pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{id}/refute (note):
  outcome: http=200 status="active" pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{id}/remove (note):
  outcome: http=200 status="removed" pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:null created:text last_seen:null last_confirmed:text tasks:int broke:int
    disputed:bool successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{id}/restore (note):
  outcome: http=200 status="active" pinned=false kind="decision" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:null last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:text draft:bool
POST /api/lessons/{held}/approve:
  outcome: http=200 status="active" pinned=false kind="fact" origin="external"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:int created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool
POST /api/lessons/{vendor}/reject:
  outcome: http=200 status="removed" pinned=false kind="fact" origin="external"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number pinned:bool
    reason:text ticks_left:null created:text last_seen:null last_confirmed:null tasks:int broke:int disputed:bool
    successor:null flags:list moved:object derived:list replaces:null draft:bool
POST /api/lessons/{id}/forget:
  outcome: http=400
  .: error:text
POST /api/lessons/{id}/forget (confirm):
  outcome: http=200
  .: forgotten:list forgotten[]:text derived:list derived[]:object keys_destroyed:int notice:text
  .derived[]: kind:text id:text erased:bool advice:text
GET /api/status, without the token:
  outcome: http=401
  .: error:text
GET /:
  outcome: http=200
GET /app.js:
  outcome: http=200
GET /app.css:
  outcome: http=200
