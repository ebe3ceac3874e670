stats:
  lessons: 26
  active: 16
  held: 2
  removed: 3
  merged: 2
  superseded: 3
  forgotten: 2
  pinned: 2
  energy: 15.859313
  tickets: 8
  pending: 1
  tasks: 4
  regressions: 1
  ticks: 7
  records: 66
  faults: {}
  hash: 77b26df47274cebe456b718424a60f2c107b84a261db0de9f0604acc1ea9e39b
lessons:
  dcd43cf92e3a7295:
    id: dcd43cf92e3a7295
    text: Round money with Decimal in the billing code.
    when: Changing the billing
    kind: fact
    paths:
    - shop/rate.txt
    - shop/old.txt
    - shop/doomed.txt
    origin: user
    source: A review
    status: superseded
    energy: 0.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:41.984Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: b1b856da80170dd3
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  b1b856da80170dd3:
    id: b1b856da80170dd3
    text: Round money half to even with Decimal in the billing code.
    when: Changing the billing
    kind: fact
    paths:
    - shop/rate.txt
    - shop/new.txt
    - shop/doomed.txt
    origin: user
    source: A review
    status: active
    energy: 1.456956494
    pinned: false
    ticks_left: 443
    created: '2026-12-31T13:30:41.984Z'
    last_seen: '2026-12-31T13:31:01.436Z'
    last_confirmed: '2026-12-31T13:30:58.674Z'
    tasks: 2
    broke: 1
    disputed: false
    successor: null
    flags:
    - kind: stale
      other: null
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved:
      shop/old.txt: shop/new.txt
    derived: []
    replaces: dcd43cf92e3a7295
    would_replace: null
    draft: false
    confirmed: '2026-12-31T13:30:43.133Z'
    standings:
      applied: 1
      served: 1
    last_finding: null
    unknown: {}
  b59eb20195c33226:
    id: b59eb20195c33226
    text: Invoices are numbered without gaps.
    when: null
    kind: decision
    paths: []
    origin: agent
    source: null
    status: active
    energy: 0.980821918
    pinned: false
    ticks_left: 358
    created: '2026-12-31T13:30:42.371Z'
    last_seen: '2026-12-31T13:30:43.835Z'
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  0b0f1d822690f4d3:
    id: 0b0f1d822690f4d3
    text: Webhooks are signed with the shared key.
    when: null
    kind: fact
    paths: []
    origin: external
    source: null
    status: held
    energy: 1.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:42.463Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  df5558c46efded55:
    id: df5558c46efded55
    text: Prefer short names.
    when: null
    kind: preference
    paths: []
    origin: user
    source: null
    status: active
    energy: 1.0
    pinned: true
    ticks_left: null
    created: '2026-12-31T13:30:42.534Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  f8bd9b666bb5dec0:
    id: f8bd9b666bb5dec0
    text: Coupons expire at midnight.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: removed
    energy: 1.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:42.680Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  e41eb40db9860d87:
    id: e41eb40db9860d87
    text: Every price is a good whole number of cents.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.961111111
    pinned: false
    ticks_left: 173
    created: '2026-12-31T13:30:43.113Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  80815047e51e5f3b:
    id: 80815047e51e5f3b
    text: Retry the upload when the server times out.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.961111111
    pinned: false
    ticks_left: 173
    created: '2026-12-31T13:30:45.557Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  9065023931dda3d7:
    id: 9065023931dda3d7
    text: Please retry the upload when the server times out.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: merged
    energy: 0.994444444
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:45.634Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: 80815047e51e5f3b
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  c45af8a2456ac1ef:
    id: c45af8a2456ac1ef
    text: Always cache the catalogue.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.961111111
    pinned: false
    ticks_left: 173
    created: '2026-12-31T13:30:45.700Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags:
    - kind: contradicts
      other: 381fdc052d5e2e86
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  381fdc052d5e2e86:
    id: 381fdc052d5e2e86
    text: Never cache the catalogue.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.961111111
    pinned: false
    ticks_left: 173
    created: '2026-12-31T13:30:45.763Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags:
    - kind: contradicts
      other: c45af8a2456ac1ef
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  d0f1381487aa2eec:
    id: d0f1381487aa2eec
    text: Run the migrations before the deploy.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.961111111
    pinned: false
    ticks_left: 173
    created: '2026-12-31T13:30:45.805Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  2baed2627876f47d:
    id: 2baed2627876f47d
    text: Run the migrations before the deploy, and take a backup first.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.961111111
    pinned: false
    ticks_left: 173
    created: '2026-12-31T13:30:45.848Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  db1a57114383bcdb:
    id: db1a57114383bcdb
    text: The office is closed today.
    when: null
    kind: event
    paths: []
    origin: user
    source: null
    status: removed
    energy: 0.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:45.893Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  e285ba7b21eb181e:
    id: e285ba7b21eb181e
    text: Run the migrations before the deploy, and take a backup first.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: held
    energy: 0.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:47.357Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived:
    - 2baed2627876f47d
    replaces: d0f1381487aa2eec
    would_replace: d0f1381487aa2eec
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  63b13ca3c11d75e8:
    id: 63b13ca3c11d75e8
    text: Run the linter before every commit.
    when: Build
    kind: decision
    paths: []
    origin: user
    source: AGENTS.md
    status: superseded
    energy: 0.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:48.460Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: f62bbbb1da865a66
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  02372447ab8c167f:
    id: 02372447ab8c167f
    text: Keep the changelog newest first.
    when: Build
    kind: decision
    paths: []
    origin: user
    source: AGENTS.md
    status: active
    energy: 0.989041096
    pinned: false
    ticks_left: 361
    created: '2026-12-31T13:30:48.460Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  1b502cb55b374224:
    id: 1b502cb55b374224
    text: Build the docs on Fridays.
    when: Build
    kind: decision
    paths: []
    origin: user
    source: AGENTS.md
    status: removed
    energy: 1.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:48.460Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  f62bbbb1da865a66:
    id: f62bbbb1da865a66
    text: Run the linter before a commit.
    when: Build
    kind: decision
    paths: []
    origin: user
    source: AGENTS.md
    status: active
    energy: 0.989041096
    pinned: false
    ticks_left: 361
    created: '2026-12-31T13:30:48.460Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: 63b13ca3c11d75e8
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  e6615db1f85a7ebd:
    id: e6615db1f85a7ebd
    text: Never write a float into a price file.
    when: null
    kind: fact
    paths:
    - shop/*.txt
    origin: user
    source: null
    status: active
    energy: 0.9625
    pinned: false
    ticks_left: 339
    created: '2026-12-31T13:30:49.506Z'
    last_seen: '2026-12-31T13:30:52.505Z'
    last_confirmed: '2026-12-31T13:30:52.083Z'
    tasks: 1
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code:
    - price
    on_command:
    - ^make prices
    on_error:
    - BadPrice
    forbid:
    - \d+\.\d+
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings:
      caught: 1
      overruled: 1
    last_finding: overruled, shop/overruled.txt:1
    unknown: {}
  2a74c6be380a91f1:
    id: 2a74c6be380a91f1
    text: Always sign the receipts.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 1.0
    pinned: false
    ticks_left: 356
    created: '2026-12-31T13:30:54.385Z'
    last_seen: null
    last_confirmed: '2026-12-31T13:30:54.520Z'
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: '2026-12-31T13:30:54.520Z'
    standings: {}
    last_finding: null
    unknown: {}
  2e6f34ffb3d3ed2c:
    id: 2e6f34ffb3d3ed2c
    text: Never sign the receipts.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 1.0
    pinned: false
    ticks_left: 356
    created: '2026-12-31T13:30:54.476Z'
    last_seen: null
    last_confirmed: '2026-12-31T13:30:54.520Z'
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: '2026-12-31T13:30:54.520Z'
    standings: {}
    last_finding: null
    unknown: {}
  fadc6ed7ace44da4:
    id: fadc6ed7ace44da4
    text: Don't retry a request after a 401.
    when: null
    kind: state
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.714285714
    pinned: false
    ticks_left: 27
    created: '2026-12-31T13:30:54.630Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  c4877bada894737d:
    id: c4877bada894737d
    text: After a 401, never retry the request.
    when: null
    kind: state
    paths: []
    origin: user
    source: null
    status: merged
    energy: 1.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:55.179Z'
    last_seen: null
    last_confirmed: '2026-12-31T13:30:55.216Z'
    tasks: 0
    broke: 0
    disputed: false
    successor: fadc6ed7ace44da4
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: '2026-12-31T13:30:55.216Z'
    standings: {}
    last_finding: null
    unknown: {}
  f8d5309b91fc44f9:
    id: f8d5309b91fc44f9
    text: Ship on weekdays only.
    when: null
    kind: fact
    paths: []
    origin: agent
    source: null
    status: superseded
    energy: 0.0
    pinned: false
    ticks_left: null
    created: '2026-12-31T13:30:55.798Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: ad8eb71277af27f6
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: null
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
  ad8eb71277af27f6:
    id: ad8eb71277af27f6
    text: Ship on weekdays only.
    when: null
    kind: decision
    paths: []
    origin: agent
    source: null
    status: active
    energy: 1.0
    pinned: true
    ticks_left: null
    created: '2026-12-31T13:30:55.798Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    on_code: []
    on_command: []
    on_error: []
    forbid: []
    moved: {}
    derived: []
    replaces: f8d5309b91fc44f9
    would_replace: null
    draft: false
    confirmed: null
    standings: {}
    last_finding: null
    unknown: {}
tickets:
  78429fbde6bc4ce1:
    id: 78429fbde6bc4ce1
    status: settled
    task: rounding
    base: e29d772eb17ca65af369e6a83cfc52512a4e2307
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: e29d772eb17ca65af369e6a83cfc52512a4e2307
    opened: '2026-12-31T13:30:43.686Z'
    lessons:
    - b1b856da80170dd3
    - b59eb20195c33226
    applied:
    - b1b856da80170dd3
    shares:
      b1b856da80170dd3: 1.0
      b59eb20195c33226: 0.0
    abstained: null
    settlement: 55957c2832093d96
    withheld: []
  370a759b1623c3f1:
    id: 370a759b1623c3f1
    status: abandoned
    task: given up
    base: 87e6cf1bed8893b86ec33e2dd391e92108a16459
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:30:44.682Z'
    lessons:
    - b1b856da80170dd3
    applied: null
    shares:
      b1b856da80170dd3: 1.0
    abstained: null
    settlement: null
    withheld: []
  80543830e6f48fe5:
    id: 80543830e6f48fe5
    status: expired
    task: unreadable
    base: 87e6cf1bed8893b86ec33e2dd391e92108a16459
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:30:44.800Z'
    lessons:
    - b1b856da80170dd3
    applied: null
    shares:
      b1b856da80170dd3: 1.0
    abstained: empty.xml holds no test case. Check the test command.
    settlement: null
    withheld: []
  041bd7d7e294942c:
    id: 041bd7d7e294942c
    status: expired
    task: left to expire
    base: c8327e08347cb45afb1c26753672f07bedfd6c1f
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:30:46.069Z'
    lessons: []
    applied: null
    shares: {}
    abstained: null
    settlement: null
    withheld: []
  dda1f2c08a1cb87c:
    id: dda1f2c08a1cb87c
    status: settled
    task: caught
    base: a62440990eb65b6902ca354cdd6bd22fced1b51d
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:30:49.915Z'
    lessons:
    - e6615db1f85a7ebd
    applied: null
    shares:
      e6615db1f85a7ebd: 1.0
    abstained: null
    settlement: b93a73f335e008d3
    withheld: []
  ae78935c66ff5e15:
    id: ae78935c66ff5e15
    status: settled
    task: overruled
    base: 30b32dcb7d0882af922477809e295d4b7f7e16a1
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:30:52.505Z'
    lessons:
    - e6615db1f85a7ebd
    applied: null
    shares:
      e6615db1f85a7ebd: 1.0
    abstained: null
    settlement: 7e536f87fa186d6c
    withheld: []
  e5cd4829efcbf766:
    id: e5cd4829efcbf766
    status: settled
    task: mend the rate
    base: 8c7affba1b233db3cf5b2f18372942105c5f2390
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:30:56.342Z'
    lessons:
    - b1b856da80170dd3
    applied: null
    shares:
      b1b856da80170dd3: 1.0
    abstained: null
    settlement: 4248cef1bc091d00
    withheld: []
  c93636112788221e:
    id: c93636112788221e
    status: pending
    task: still open
    base: 336d1982d60d80842c0bbd8700013fbbd741c662
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-31T13:31:01.436Z'
    lessons:
    - b1b856da80170dd3
    applied: null
    shares:
      b1b856da80170dd3: 1.0
    abstained: null
    settlement: null
    withheld: []
history:
  dcd43cf92e3a7295:
  - 'tick 0: added by dcd43cf92e3a7295, +1.000000 to 1.000000, active'
  - 'tick 0: superseded by b1b856da80170dd3, -1.000000 to 0.000000, superseded'
  b1b856da80170dd3:
  - 'tick 0: added by dcd43cf92e3a7295, +1.000000 to 1.000000, active'
  - 'tick 0: superseded by b1b856da80170dd3, -1.000000 to 0.000000, superseded'
  - 'tick 0: edited by b1b856da80170dd3, +1.000000 to 1.000000, active'
  - 'tick 0: confirm by aec023d69a1ccecd, +0.000000 to 1.000000, active'
  - 'tick 0: settled by 55957c2832093d96, +0.000000 to 1.000000, active'
  - 'tick 1: cited by 15ba2ef05dcaca64, +0.000000 to 1.000000, active'
  - 'tick 7: settled by 4248cef1bc091d00, +0.456956 to 1.456956, active'
  b59eb20195c33226:
  - 'tick 0: added by b59eb20195c33226, +1.000000 to 1.000000, active'
  - 'tick 3: upkeep by 1d31cd384494f2c0, -0.008219 to 0.991781, active'
  - 'tick 3: undone by 5cf3063fa48d4f4c, +0.000000 to 0.991781, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.010959 to 0.980822, active'
  0b0f1d822690f4d3:
  - 'tick 0: added by 0b0f1d822690f4d3, +1.000000 to 1.000000, held'
  df5558c46efded55:
  - 'tick 0: added by df5558c46efded55, +1.000000 to 1.000000, active'
  - 'tick 0: pin by c2d792ce56fb9821, +0.000000 to 1.000000, active'
  f8bd9b666bb5dec0:
  - 'tick 0: added by f8bd9b666bb5dec0, +1.000000 to 1.000000, active'
  - 'tick 0: remove by 49f113c72b70e76c, +0.000000 to 1.000000, removed'
  e41eb40db9860d87:
  - 'tick 0: added by e41eb40db9860d87, +1.000000 to 1.000000, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.038889 to 0.961111, active'
  80815047e51e5f3b:
  - 'tick 0: added by 80815047e51e5f3b, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 15ba2ef05dcaca64, -0.005556 to 0.994444, active'
  - 'tick 1: absorbed by 15ba2ef05dcaca64, +0.000000 to 0.994444, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.033333 to 0.961111, active'
  9065023931dda3d7:
  - 'tick 0: added by 9065023931dda3d7, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 15ba2ef05dcaca64, -0.005556 to 0.994444, active'
  - 'tick 1: merged by 15ba2ef05dcaca64, +0.000000 to 0.994444, merged'
  c45af8a2456ac1ef:
  - 'tick 0: added by c45af8a2456ac1ef, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 15ba2ef05dcaca64, -0.005556 to 0.994444, active'
  - 'tick 1: contradicts by 15ba2ef05dcaca64, +0.000000 to 0.994444, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.033333 to 0.961111, active'
  381fdc052d5e2e86:
  - 'tick 0: added by 381fdc052d5e2e86, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 15ba2ef05dcaca64, -0.005556 to 0.994444, active'
  - 'tick 1: contradicts by 15ba2ef05dcaca64, +0.000000 to 0.994444, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.033333 to 0.961111, active'
  d0f1381487aa2eec:
  - 'tick 0: added by d0f1381487aa2eec, +1.000000 to 1.000000, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.038889 to 0.961111, active'
  2baed2627876f47d:
  - 'tick 0: added by 2baed2627876f47d, +1.000000 to 1.000000, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.038889 to 0.961111, active'
  db1a57114383bcdb:
  - 'tick 0: added by db1a57114383bcdb, +1.000000 to 1.000000, active'
  - 'tick 2: upkeep by 037a38fe1ddda4d9, -1.000000 to 0.000000, active'
  - 'tick 2: starved by 037a38fe1ddda4d9, +0.000000 to 0.000000, removed'
  e285ba7b21eb181e:
  - 'tick 0: added by e285ba7b21eb181e, +0.000000 to 0.000000, held'
  63b13ca3c11d75e8:
  - 'tick 3: added by 63b13ca3c11d75e8, +1.000000 to 1.000000, active'
  - 'tick 3: superseded by f62bbbb1da865a66, -1.000000 to 0.000000, superseded'
  02372447ab8c167f:
  - 'tick 3: added by 02372447ab8c167f, +1.000000 to 1.000000, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.010959 to 0.989041, active'
  1b502cb55b374224:
  - 'tick 3: added by 1b502cb55b374224, +1.000000 to 1.000000, active'
  - 'tick 3: remove by 27ecdc76426c407e, +0.000000 to 1.000000, removed'
  f62bbbb1da865a66:
  - 'tick 3: added by 63b13ca3c11d75e8, +1.000000 to 1.000000, active'
  - 'tick 3: superseded by f62bbbb1da865a66, -1.000000 to 0.000000, superseded'
  - 'tick 3: edited by f62bbbb1da865a66, +1.000000 to 1.000000, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.010959 to 0.989041, active'
  e6615db1f85a7ebd:
  - 'tick 3: added by e6615db1f85a7ebd, +1.000000 to 1.000000, active'
  - 'tick 3: settled by b93a73f335e008d3, +0.000000 to 1.000000, active'
  - 'tick 3: settled by 7e536f87fa186d6c, -0.037500 to 0.962500, active'
  2a74c6be380a91f1:
  - 'tick 3: added by 2a74c6be380a91f1, +1.000000 to 1.000000, active'
  - 'tick 3: confirm by e57200b517bdc3cc, +0.000000 to 1.000000, active'
  - 'tick 4: contradicts by f5cb353a046d2c04, +0.000000 to 1.000000, active'
  2e6f34ffb3d3ed2c:
  - 'tick 3: added by 2e6f34ffb3d3ed2c, +1.000000 to 1.000000, active'
  - 'tick 3: confirm by ca08c3ad4176422e, +0.000000 to 1.000000, active'
  - 'tick 4: contradicts by f5cb353a046d2c04, +0.000000 to 1.000000, active'
  fadc6ed7ace44da4:
  - 'tick 3: added by fadc6ed7ace44da4, +1.000000 to 1.000000, active'
  - 'tick 7: upkeep by 47629b83e5a0777a, -0.285714 to 0.714286, active'
  - 'tick 7: absorbed by 47629b83e5a0777a, +0.000000 to 0.714286, active'
  c4877bada894737d:
  - 'tick 6: added by c4877bada894737d, +1.000000 to 1.000000, active'
  - 'tick 6: confirm by da728616e00a0244, +0.000000 to 1.000000, active'
  - 'tick 7: merged by 47629b83e5a0777a, +0.000000 to 1.000000, merged'
  f8d5309b91fc44f9:
  - 'tick 7: added by f8d5309b91fc44f9, +1.000000 to 1.000000, active'
  - 'tick 7: pin by f0dccc911a1061b6, +0.000000 to 1.000000, active'
  - 'tick 7: superseded by ad8eb71277af27f6, -1.000000 to 0.000000, superseded'
  ad8eb71277af27f6:
  - 'tick 7: added by f8d5309b91fc44f9, +1.000000 to 1.000000, active'
  - 'tick 7: pin by f0dccc911a1061b6, +0.000000 to 1.000000, active'
  - 'tick 7: superseded by ad8eb71277af27f6, -1.000000 to 0.000000, superseded'
  - 'tick 7: edited by ad8eb71277af27f6, +1.000000 to 1.000000, active'
