mcp memory_query:
  tool: needs=query
  query: type=string any-value
  paths: type=array of=string any-value
  task: type=string any-value
  worktree: type=string any-value
mcp memory_add:
  tool: needs=text
  text: type=string any-value
  when: type=string any-value
  kind: type=string one-of=correction|decision|event|fact|identity|preference|state default="fact"
  paths: type=array of=string any-value
  origin: type=string one-of=agent|external default="agent"
  replaces: type=string any-value
  worktree: type=string any-value
mcp memory_feedback:
  tool: needs=
  ticket: type=string any-value
  applied: type=array of=string any-value
  disputed: type=array of=string any-value
  note: type=string any-value
  worktree: type=string any-value
mcp memory_inspect:
  tool: needs= read-only
  id: type=string any-value
  worktree: type=string any-value
mcp memory_history:
  tool: needs= read-only
  query: type=string any-value
  day: type=string any-value
  id: type=string any-value
  worktree: type=string any-value
mcp:
  resources: ''
  prompts: ''
memory_query(query, paths, task, worktree):
  .: ticket:text lessons:list lessons[]:object omitted:int notice:text holdout:bool caution:text
  .lessons[]: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text
    energy:number flags:list flags[]:object moved:object
  .lessons[].flags[]: kind:text reason:text other:null
  .lessons[].moved: '*:text'
memory_query(query):
  .: ticket:null lessons:list omitted:int notice:null holdout:bool
memory_feedback(ticket, applied, disputed, note, worktree):
  .: ticket:text applied:list applied[]:text disputed:list disputed[]:text noted:bool
memory_add(text):
  outcome: status="active" duplicate=false kind="fact" origin="agent"
  .: id:text text:text when:null kind:text paths:list origin:text source:null status:text energy:number flags:list
    moved:object duplicate:bool reason:text
memory_add(text, replaces, when, kind, paths, origin, worktree):
  outcome: status="held" duplicate=false kind="decision" origin="external"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:null status:text energy:number
    flags:list moved:object duplicate:bool reason:text
memory_inspect():
  outcome: pinned=1
  .: lessons:int active:int held:int removed:int merged:int superseded:int forgotten:int pinned:int energy:number
    tickets:int pending:int tasks:int regressions:int ticks:int records:int faults:object hash:text pending_tickets:list
    pending_tickets[]:object
  .pending_tickets[]: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:null
    opened:text lessons:list lessons[]:text applied:list applied[]:text shares:object abstained:null settlement:null
    withheld:list
  .pending_tickets[].shares: '*:number'
memory_inspect(id, worktree):
  outcome: status="active" pinned=false kind="fact" origin="user"
  .: id:text text:text when:text kind:text paths:list paths[]:text origin:text source:text status:text energy:number
    pinned:bool reason:text ticks_left:int created:text last_seen:text last_confirmed:text tasks:int broke:int disputed:bool
    successor:null flags:list flags[]:object moved:object derived:list replaces:text draft:bool history:list history[]:object
    versions:list versions[]:text absorbed:list notes:list notes[]:object tasks_behind:list caution:text
  .flags[]: kind:text reason:text other:null
  .moved: '*:text'
  .history[]: at:text tick:int lesson:text record:text cause:text change:number energy:number status:text reason:text
  .notes[]: id:text at:text text:text origin:text lessons:list lessons[]:text
memory_history(query, worktree):
  .: digest:null sittings:list messages:list messages[]:object omitted:int caution:text
  .messages[]: id:text at:text role:text text:text
memory_history(day):
  .: digest:object sittings:list sittings[]:object messages:list omitted:int caution:text
  .digest: period:text level:text text:text
  .sittings[]: id:text conversation:text start:text end:text messages:int opening:text
memory_history(id):
  .: digest:object sittings:list messages:list messages[]:object omitted:int caution:text
  .digest: period:text level:text text:text
  .messages[]: id:text at:text role:text text:text
