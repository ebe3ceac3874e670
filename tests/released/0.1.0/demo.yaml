demo --out demo.json --keep shop:
  outcome: exit=0
  .: scripted:bool out:text stats:object lessons:list lessons[]:object
  .stats: lessons:int active:int held:int removed:int merged:int superseded:int forgotten:int pinned:int energy:number
    tickets:int pending:int tasks:int regressions:int ticks:int records:int faults:object hash:text
  .lessons[]: id:text text:text when:null|text kind:text paths:list origin:text source:null|text status:text energy:number
    pinned:bool reason:text ticks_left:int|null created:text last_seen:null|text last_confirmed:null|text tasks:int
    broke:int disputed:bool successor:null|text flags:list moved:object derived:list replaces:null draft:bool paths[]:text
    derived[]:text flags[]:object
  .lessons[].flags[]: kind:text reason:text other:text
