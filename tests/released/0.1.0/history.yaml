history on:
  outcome: exit=0
  .: capture:bool
history off:
  outcome: exit=0
  .: capture:bool
history ingest {file}:
  outcome: exit=0
  .: files:int added:int known:int skipped:int
history digest:
  outcome: exit=0
  .: made:list made[]:object pending:int
  .made[]: period:text level:text text:text
history note 'Ask about the deploy key.':
  outcome: exit=0 origin="user"
  .: id:text at:text text:text origin:text lessons:list
history search deploy --since {day} --until {day} --limit 5:
  outcome: exit=0
  .: messages:list messages[]:object
  .messages[]: id:text conversation:text sitting:text role:text at:text text:text relevance:number excerpt:text
history day {day}:
  outcome: exit=0
  .: day:text digest:object sittings:list sittings[]:object notes:list
  .digest: period:text level:text text:text
  .sittings[]: id:text conversation:text start:text end:text messages:int opening:text
history day {today}:
  outcome: exit=0
  .: day:text digest:null sittings:list notes:list notes[]:object
  .notes[]: id:text conversation:text sitting:text role:text at:text text:text
history show {id}:
  outcome: exit=0
  .: digest:object messages:list messages[]:object
  .digest: period:text level:text text:text
  .messages[]: id:text conversation:text sitting:text role:text at:text text:text
history forget {id}:
  outcome: exit=0
  .: messages:int notice:text
history forget --day {day}:
  outcome: exit=0
  .: messages:int notice:text
history forget --all --yes:
  outcome: exit=0
  .: messages:int notice:text
