stats:
  lessons: 15
  active: 9
  held: 2
  removed: 2
  merged: 1
  superseded: 1
  forgotten: 1
  pinned: 1
  energy: 9.348737
  tickets: 6
  pending: 1
  tasks: 2
  regressions: 1
  ticks: 3
  records: 38
  faults: {}
  hash: 0574bbbaea8d4271a3e87adae3fd717b08b5b2ce047f31d8672d6ec1767480b1
lessons:
  5b7252472c150f10:
    id: 5b7252472c150f10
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
    created: '2026-12-26T06:44:55.198Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: 4f2f5a0fc3217b9f
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  4f2f5a0fc3217b9f:
    id: 4f2f5a0fc3217b9f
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
    created: '2026-12-26T06:44:55.198Z'
    last_seen: '2026-12-26T06:46:40.769Z'
    last_confirmed: '2026-12-26T06:46:39.347Z'
    tasks: 2
    broke: 1
    disputed: false
    successor: null
    flags:
    - kind: stale
      other: null
    moved:
      shop/old.txt: shop/new.txt
    derived: []
    replaces: 5b7252472c150f10
    draft: false
  75cf82a5cbedb194:
    id: 75cf82a5cbedb194
    text: Invoices are numbered without gaps.
    when: null
    kind: decision
    paths: []
    origin: agent
    source: null
    status: active
    energy: 0.991780822
    pinned: false
    ticks_left: 362
    created: '2026-12-26T06:44:55.387Z'
    last_seen: '2026-12-26T06:44:56.102Z'
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  f45d3b68ebae7618:
    id: f45d3b68ebae7618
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
    created: '2026-12-26T06:44:55.413Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  5d0539d38c3c3223:
    id: 5d0539d38c3c3223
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
    created: '2026-12-26T06:44:55.448Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  db6f472d7680b49d:
    id: db6f472d7680b49d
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
    created: '2026-12-26T06:44:55.496Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  18c4aa37cef27ead:
    id: 18c4aa37cef27ead
    text: Every price is a good whole number of cents.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.983333333
    pinned: false
    ticks_left: 177
    created: '2026-12-26T06:44:55.700Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  2ee2995b24705eb8:
    id: 2ee2995b24705eb8
    text: Retry the upload when the server times out.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.983333333
    pinned: false
    ticks_left: 177
    created: '2026-12-26T06:46:37.170Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  ba9bd52e5ee81b09:
    id: ba9bd52e5ee81b09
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
    created: '2026-12-26T06:46:37.192Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: 2ee2995b24705eb8
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  a193d62d146980b6:
    id: a193d62d146980b6
    text: Always cache the catalogue.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.983333333
    pinned: false
    ticks_left: 177
    created: '2026-12-26T06:46:37.211Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags:
    - kind: contradicts
      other: 52a0b1d53e301cd5
    moved: {}
    derived: []
    replaces: null
    draft: false
  52a0b1d53e301cd5:
    id: 52a0b1d53e301cd5
    text: Never cache the catalogue.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.983333333
    pinned: false
    ticks_left: 177
    created: '2026-12-26T06:46:37.243Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags:
    - kind: contradicts
      other: a193d62d146980b6
    moved: {}
    derived: []
    replaces: null
    draft: false
  4fa7ad8ae70eb393:
    id: 4fa7ad8ae70eb393
    text: Run the migrations before the deploy.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.983333333
    pinned: false
    ticks_left: 177
    created: '2026-12-26T06:46:37.272Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  ded6ac6c2a38843a:
    id: ded6ac6c2a38843a
    text: Run the migrations before the deploy, and take a backup first.
    when: null
    kind: fact
    paths: []
    origin: user
    source: null
    status: active
    energy: 0.983333333
    pinned: false
    ticks_left: 177
    created: '2026-12-26T06:46:37.316Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  4afe0766a438d25d:
    id: 4afe0766a438d25d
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
    created: '2026-12-26T06:46:37.341Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived: []
    replaces: null
    draft: false
  9f42bdecf1443368:
    id: 9f42bdecf1443368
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
    created: '2026-12-26T06:46:37.923Z'
    last_seen: null
    last_confirmed: null
    tasks: 0
    broke: 0
    disputed: false
    successor: null
    flags: []
    moved: {}
    derived:
    - ded6ac6c2a38843a
    replaces: 4fa7ad8ae70eb393
    draft: false
tickets:
  54613b12142410d7:
    id: 54613b12142410d7
    status: settled
    task: rounding
    base: 4fdde0c0e575d4a65d607aefe08ea60c00fe02d2
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: 4fdde0c0e575d4a65d607aefe08ea60c00fe02d2
    opened: '2026-12-26T06:44:56.042Z'
    lessons:
    - 4f2f5a0fc3217b9f
    - 75cf82a5cbedb194
    applied:
    - 4f2f5a0fc3217b9f
    shares:
      4f2f5a0fc3217b9f: 1.0
      75cf82a5cbedb194: 0.0
    abstained: null
    settlement: f0d0a8e9b740cfa7
    withheld: []
  7200238333c9fc14:
    id: 7200238333c9fc14
    status: abandoned
    task: given up
    base: 6b2d1f841fbca21457989d09148d7c5c9dfd3357
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-26T06:44:56.680Z'
    lessons:
    - 4f2f5a0fc3217b9f
    applied: null
    shares:
      4f2f5a0fc3217b9f: 1.0
    abstained: null
    settlement: null
    withheld: []
  82284d21bb48049b:
    id: 82284d21bb48049b
    status: expired
    task: unreadable
    base: 6b2d1f841fbca21457989d09148d7c5c9dfd3357
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-26T06:44:56.819Z'
    lessons:
    - 4f2f5a0fc3217b9f
    applied: null
    shares:
      4f2f5a0fc3217b9f: 1.0
    abstained: empty.xml holds no test case. Check the test command.
    settlement: null
    withheld: []
  14e264772dc764fe:
    id: 14e264772dc764fe
    status: expired
    task: left to expire
    base: 1c2d1d388e68790b9f9616527fbe907dbd3805d0
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-26T06:46:37.552Z'
    lessons: []
    applied: null
    shares: {}
    abstained: null
    settlement: null
    withheld: []
  0be5759835e507e6:
    id: 0be5759835e507e6
    status: settled
    task: mend the rate
    base: 53264b35f04e2301cbeb1d4941eb349518d1f671
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-26T06:46:38.316Z'
    lessons:
    - 4f2f5a0fc3217b9f
    applied: null
    shares:
      4f2f5a0fc3217b9f: 1.0
    abstained: null
    settlement: 7f148b27a150628a
    withheld: []
  7f487b09346a594b:
    id: 7f487b09346a594b
    status: pending
    task: still open
    base: 367bf66c279d3f847bc420fa475bd594f34cce1d
    fingerprint: 7a121bc080affeaa449cb9e666ee468fce79432d6b5635dcb772fa3a6337786c
    paths:
    - tests
    tests: null
    opened: '2026-12-26T06:46:40.769Z'
    lessons:
    - 4f2f5a0fc3217b9f
    applied: null
    shares:
      4f2f5a0fc3217b9f: 1.0
    abstained: null
    settlement: null
    withheld: []
history:
  5b7252472c150f10:
  - 'tick 0: added by 5b7252472c150f10, +1.000000 to 1.000000, active'
  - 'tick 0: superseded by 4f2f5a0fc3217b9f, -1.000000 to 0.000000, superseded'
  4f2f5a0fc3217b9f:
  - 'tick 0: added by 5b7252472c150f10, +1.000000 to 1.000000, active'
  - 'tick 0: superseded by 4f2f5a0fc3217b9f, -1.000000 to 0.000000, superseded'
  - 'tick 0: edited by 4f2f5a0fc3217b9f, +1.000000 to 1.000000, active'
  - 'tick 0: confirm by 83e6e44d2cdeb46e, +0.000000 to 1.000000, active'
  - 'tick 0: settled by f0d0a8e9b740cfa7, +0.000000 to 1.000000, active'
  - 'tick 1: cited by 65ef768241d798a3, +0.000000 to 1.000000, active'
  - 'tick 3: settled by 7f148b27a150628a, +0.456956 to 1.456956, active'
  75cf82a5cbedb194:
  - 'tick 0: added by 75cf82a5cbedb194, +1.000000 to 1.000000, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.008219 to 0.991781, active'
  f45d3b68ebae7618:
  - 'tick 0: added by f45d3b68ebae7618, +1.000000 to 1.000000, held'
  5d0539d38c3c3223:
  - 'tick 0: added by 5d0539d38c3c3223, +1.000000 to 1.000000, active'
  - 'tick 0: pin by 910dce479d204c18, +0.000000 to 1.000000, active'
  db6f472d7680b49d:
  - 'tick 0: added by db6f472d7680b49d, +1.000000 to 1.000000, active'
  - 'tick 0: remove by 22efe1bda9294812, +0.000000 to 1.000000, removed'
  18c4aa37cef27ead:
  - 'tick 0: added by 18c4aa37cef27ead, +1.000000 to 1.000000, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.016667 to 0.983333, active'
  2ee2995b24705eb8:
  - 'tick 0: added by 2ee2995b24705eb8, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 65ef768241d798a3, -0.005556 to 0.994444, active'
  - 'tick 1: absorbed by 65ef768241d798a3, +0.000000 to 0.994444, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.011111 to 0.983333, active'
  ba9bd52e5ee81b09:
  - 'tick 0: added by ba9bd52e5ee81b09, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 65ef768241d798a3, -0.005556 to 0.994444, active'
  - 'tick 1: merged by 65ef768241d798a3, +0.000000 to 0.994444, merged'
  a193d62d146980b6:
  - 'tick 0: added by a193d62d146980b6, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 65ef768241d798a3, -0.005556 to 0.994444, active'
  - 'tick 1: contradicts by 65ef768241d798a3, +0.000000 to 0.994444, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.011111 to 0.983333, active'
  52a0b1d53e301cd5:
  - 'tick 0: added by 52a0b1d53e301cd5, +1.000000 to 1.000000, active'
  - 'tick 1: upkeep by 65ef768241d798a3, -0.005556 to 0.994444, active'
  - 'tick 1: contradicts by 65ef768241d798a3, +0.000000 to 0.994444, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.011111 to 0.983333, active'
  4fa7ad8ae70eb393:
  - 'tick 0: added by 4fa7ad8ae70eb393, +1.000000 to 1.000000, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.016667 to 0.983333, active'
  ded6ac6c2a38843a:
  - 'tick 0: added by ded6ac6c2a38843a, +1.000000 to 1.000000, active'
  - 'tick 3: upkeep by cc373fadb01ddfc4, -0.016667 to 0.983333, active'
  4afe0766a438d25d:
  - 'tick 0: added by 4afe0766a438d25d, +1.000000 to 1.000000, active'
  - 'tick 2: upkeep by a1149356e7e53559, -1.000000 to 0.000000, active'
  - 'tick 2: starved by a1149356e7e53559, +0.000000 to 0.000000, removed'
  9f42bdecf1443368:
  - 'tick 0: added by 9f42bdecf1443368, +0.000000 to 0.000000, held'
