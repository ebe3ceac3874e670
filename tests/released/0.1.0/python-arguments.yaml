darwin_memo:
  __all__: MemoError Memory __version__
Memory.abandon:
  member: method needs=
  ticket=: position=1 by-name default=null
  task=: by-name default=null
Memory.add:
  member: method needs=text
  text=: position=1 by-name
  when=: by-name default=null
  kind=: by-name default=null
  paths=: by-name default=[]
  source=: by-name default=null
  origin=: by-name default="user"
  replaces=: by-name default=null
Memory.applied:
  member: method needs=
  '*arguments': position=1
  ticket=: by-name default=null
  task=: by-name default=null
  only=: by-name default=false
Memory.approve:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.bind:
  member: method needs=
  ticket=: by-name default=null
  task=: by-name default=null
  base=: by-name default=null
  paths=: by-name default=[]
  tests=: by-name default=null
Memory.confirm:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.connect:
  member: method needs=client
  client=: position=1 by-name
  hooks=: by-name default=true
  dry_run=: by-name default=false
Memory.doctor:
  member: method needs=
Memory.edit:
  member: method needs=lesson
  lesson=: position=1 by-name
  text=: position=2 by-name default=null
  when=: by-name default=null
  kind=: by-name default=null
  paths=: by-name default=null
Memory.evaluate:
  member: method needs=
  ticket=: by-name default=null
  head=: by-name default="HEAD"
  output=: by-name default=null
  settle=: by-name default=true
  rejected=: by-name default=false
  waive=: by-name default=false
  python=: by-name default=null
  setup=: by-name default=null
  timeout=: by-name default=null
Memory.export:
  member: method needs=
Memory.forget:
  member: method needs=lesson
  lesson=: position=1 by-name
Memory.history:
  member: attribute
Memory.import_files:
  member: method needs=
  '*arguments': position=1
  dry_run=: by-name default=false
  external=: by-name default=false
Memory.index:
  member: method needs=
Memory.init:
  member: method of-the-class needs=
  path=: position=1 by-name default="."
  profile=: by-name default="local"
  install_from=: by-name default=null
Memory.list:
  member: method needs=
  all=: by-name default=false
Memory.open:
  member: method of-the-class needs=
  path=: position=1 by-name default="."
  notify=: by-name
Memory.path:
  member: attribute
Memory.pin:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.query:
  member: method needs=text
  text=: position=1 by-name
  paths=: by-name default=[]
  task=: by-name default=null
  limit=: by-name default=null
Memory.refute:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.reject:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.remove:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.render:
  member: method needs=
  file=: position=1 by-name default=null
  max_bytes=: by-name default=4000
  dry_run=: by-name default=false
Memory.report:
  member: method needs=
  trial=: position=1 by-name default=null
Memory.restore:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.review:
  member: method needs=
Memory.search:
  member: method needs=text
  text=: position=1 by-name
  limit=: position=2 by-name default=10
  paths=: by-name default=[]
  as_of=: by-name default=null
Memory.settle:
  member: method needs=
  '*arguments': position=1
  rejected=: by-name default=false
  waive=: by-name default=false
Memory.settle_ci:
  member: method needs=base_xml|head_xml|ticket
  ticket=: position=1 by-name
  base_xml=: position=2 by-name
  head_xml=: position=3 by-name
  head=: by-name default="HEAD"
  run=: by-name default=null
  rejected=: by-name default=false
Memory.stats:
  member: method needs=
Memory.tick:
  member: method needs=
  count=: position=1 by-name default=null
  dry_run=: by-name default=false
  if_due=: by-name default=false
Memory.tickets:
  member: method needs=
  all=: by-name default=false
Memory.trial:
  member: method needs=
  agent=: position=1 by-name default=null
Memory.unpin:
  member: method needs=lesson
  lesson=: position=1 by-name
  note=: position=2 by-name default=null
Memory.what_if:
  member: method needs=config
  config=: position=1 by-name
Memory.why:
  member: method needs=lesson
  lesson=: position=1 by-name
Memory.history.day:
  member: method needs=date
  date=: position=1 by-name
Memory.history.digest:
  member: method needs=
Memory.history.forget:
  member: method needs=
  id=: position=1 by-name default=null
  day=: by-name default=null
  all=: by-name default=false
Memory.history.ingest:
  member: method needs=
  '*arguments': position=1
Memory.history.note:
  member: method needs=text
  text=: position=1 by-name
Memory.history.search:
  member: method needs=text
  text=: position=1 by-name
  limit=: position=2 by-name default=10
  since=: by-name default=null
  until=: by-name default=null
Memory.history.show:
  member: method needs=id
  id=: position=1 by-name
