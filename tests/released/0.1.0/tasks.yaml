task applied --none --task work:
  outcome: exit=0
  .: ticket:text applied:list disputed:list noted:bool
task applied {lesson} --only --ticket {id}:
  outcome: exit=0
  .: ticket:text applied:list applied[]:text disputed:list noted:bool
task bind --task work --base HEAD --path tests --tests HEAD:
  outcome: exit=0 status="pending"
  .: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:text opened:text lessons:list
    lessons[]:text applied:list applied[]:text shares:object abstained:null settlement:null withheld:list
  .shares: '*:number'
task list:
  outcome: exit=0
  .: tickets:list tickets[]:object
  .tickets[]: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:text opened:text
    lessons:list lessons[]:text applied:list applied[]:text shares:object abstained:null settlement:null withheld:list
  .tickets[].shares: '*:number'
task evaluate --ticket {id} --head HEAD --output ../report --no-settle --timeout 600:
  outcome: exit=0 result="evaluated"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list broke[]:text flaky:list reproduced:list waived:list waivable:list
    left_out:object lessons:list lessons[]:object settlement:null report:text
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
settle ../report --rejected --waive:
  outcome: exit=0 result="settled"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list broke[]:text flaky:list reproduced:list waived:list waivable:list
    left_out:object lessons:list lessons[]:object settlement:text report:null
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
task abandon {id}:
  outcome: exit=0 status="abandoned"
  .: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:null opened:text lessons:list
    lessons[]:text applied:null shares:object abstained:null settlement:null withheld:list
  .shares: '*:number'
task abandon --task two:
  outcome: exit=0 status="abandoned"
  .: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:null opened:text lessons:list
    lessons[]:text applied:null shares:object abstained:null settlement:null withheld:list
  .shares: '*:number'
settle-ci --ticket {id} --base-xml ../empty.xml --head-xml ../empty.xml:
  outcome: exit=3 result="abstained"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list broke:list flaky:list reproduced:list waived:list waivable:list left_out:object lessons:list
    lessons[]:object settlement:null report:null
  .lessons[]: id:text text:text share:number blame:number change:int energy:number rest:int
settle-ci --ticket {id} --base-xml ../base.xml --head-xml ../head.xml --no-settle --rejected:
  outcome: exit=0 result="evaluated"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list broke[]:text flaky:list reproduced:list waived:list waivable:list
    left_out:object lessons:list lessons[]:object settlement:null report:null
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
settle-ci --ticket {id} --base-xml ../base.xml --head-xml ../head.xml --head HEAD --run https://ci.example/2:
  outcome: exit=0 result="settled"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list broke[]:text flaky:list reproduced:list waived:list waivable:list
    left_out:object lessons:list lessons[]:object settlement:text report:null
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
query {query} --task withheld:
  outcome: exit=0
  .: ticket:text lessons:list omitted:int notice:text holdout:bool
task abandon --task withheld:
  outcome: exit=0 status="abandoned"
  .: id:text status:text task:text base:text fingerprint:text paths:list paths[]:text tests:null opened:text lessons:list
    applied:null shares:object abstained:null settlement:null withheld:list withheld[]:text
