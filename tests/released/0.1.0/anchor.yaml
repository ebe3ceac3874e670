anchor --dry-run --network mainnet:
  outcome: exit=0 result="planned"
  .: result:text network:text root:text records:int previous:null lamports:int signature:null bundle:null bundle_bytes:null
    resumed:bool outdated:bool keys_destroyed:int
anchor --wait 60:
  outcome: exit=0 result="anchored"
  .: result:text network:text root:text records:int previous:null lamports:int signature:text bundle:null bundle_bytes:null
    resumed:bool outdated:bool keys_destroyed:int
'anchor # nothing new':
  outcome: exit=0 result="unchanged"
  .: result:text network:text root:text records:int previous:null lamports:int signature:text bundle:null bundle_bytes:null
    resumed:bool outdated:bool keys_destroyed:int
anchor prove {other} --out ../proof.json:
  outcome: exit=0 type="darwin-memo\u0020proof"
  .: type:text format:int id:text record:object path:list path[]:list path[][]:text root:text network:text transaction:text
  .record: type:text format:int id:text seq:int at:text text:text kind:text paths:list origin:text start:number
    salt:text
anchor check ../proof.json --signer {signer}:
  outcome: exit=0 ok=true
  .: ok:bool id:text forgotten:bool root:text signer:text signature:text
anchor keys create --keypair ../key.json:
  outcome: exit=0
  .: file:text address:text lessons:int
anchor keys:
  outcome: exit=0
  .: file:text address:text lessons:int
anchor --bundle --allow-paid --accept-changes:
  outcome: exit=0 result="anchored"
  .: result:text network:text root:text records:int previous:text lamports:int signature:text bundle:text bundle_bytes:int
    resumed:bool outdated:bool keys_destroyed:int
anchor verify --signer {signer}:
  outcome: exit=0 result="verified" ok=true
  .: ok:bool result:text network:text signer:text anchors:int root:text problems:list added:int forgotten:list forgotten[]:text
    edited:list altered:list dropped:list
'anchor verify # the chain is down':
  outcome: exit=3 result="unreachable" ok=false
  .: ok:bool result:text network:null signer:text anchors:int root:text problems:list problems[]:text added:int
    forgotten:list forgotten[]:text edited:list altered:list dropped:list
'anchor verify # after changes by hand':
  outcome: exit=1 result="mismatch" ok=false
  .: ok:bool result:text network:text signer:text anchors:int root:text problems:list problems[]:text added:int
    forgotten:list forgotten[]:text edited:list edited[]:text altered:list altered[]:text dropped:list dropped[]:text
anchor restore:
  outcome: exit=0 dry_run=false
  .: bundle:text lessons:list lessons[lesson]:object restored:list restored[]:text forgotten:list forgotten[]:text
    unreadable:list dry_run:bool
  .lessons[lesson]: type:text format:int id:text seq:int at:text text:text when:null|text kind:text paths:list origin:text
    source:null|text start:number held:null replaces:null|text batch:null derived:null salt:text paths[]:text
anchor keys signer:
  outcome: exit=0
  .: key:text
anchor keys passphrase:
  outcome: exit=0
  .: file:text address:text lessons:int
anchor keys split 2 3:
  outcome: exit=0
  .: shares:list shares[]:text
anchor keys combine ../shares:
  outcome: exit=0
  .: passphrase:text
anchor keys destroy:
  outcome: exit=0
  .: file:text address:text lessons:int
