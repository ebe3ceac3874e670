task evaluate --no-settle --output ../report --python {python}:
  outcome: exit=0 result="evaluated"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list broke[]:text flaky:list reproduced:list reproduced[]:text waived:list
    waivable:list waivable[]:text left_out:object lessons:list lessons[]:object settlement:null report:text
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
settle ../report --waive:
  outcome: exit=0 result="settled"
  .: result:text reason:text tickets:list tickets[]:text task:text base:text head:text moved:bool fingerprint:text
    cases:int fixed:list fixed[]:text broke:list flaky:list reproduced:list reproduced[]:text waived:list waived[]:text
    waivable:list left_out:object lessons:list lessons[]:object settlement:text report:null
  .lessons[]: id:text text:text share:number blame:number change:number energy:number rest:int
