title: Restoration and failed commits
summary: Blocks that share a commit are lost together, and a failed commit is made good.
backend: balances+audit
test_cases:
  - name: a crash loses what was not committed
    config: {window: 2}
    steps:
      - forward: {slot: 1, restore: true, body: [{from: a, to: b, amount: 100}]}
      - forward: {slot: 2, restore: true, commit: false, body: [{from: a, to: c, amount: 1}]}
      - crash
      - expect: {tip: 1, rollback_points: 0, tables: {flags: {a: 1}, notes: {}}}
      - forward: {slot: 2, fail: {landed: true}, body: [{from: a, to: c, amount: 1}]}
      - rollback: {to: origin, refused: too-deep}
    results:
      tip: 2
      tables:
        notes:
          [2, 0]: {from: a, to: c, amount: 1}

  - name: a rollback and a reset are cut short
    config: {window: 4, memory: 1}
    steps:
      - forward: {slot: 1, body: [{from: a, to: b, amount: 3}]}
      - forward: {slot: 3, body: [{from: b, to: a, amount: 3}]}
      - forward: {slot: 4, empty: true}
      - rollback: {to: 2, refused: not-held}
      - rollback: {to: 1, fail: {commit: 2}}
      - advance: {to: 9}
      - restart: {window: 1}
      - expect: {rollback_points: 1, tables: {balances: {a: -3, b: 3}}}
      - reset: {fail: {commit: 3}}
      - expect: {tip: origin, counts: {balances: 0}}
      - new_database
      - forward: {slot: 5, body: [{from: c, to: d, amount: 2}]}
      - advance: {to: 8, commit: false}
      - crash: {catch_up: true}
    results:
      tip: 8
      states:
        - {slot: 4, counts: {balances: 0}}
        - {slot: 6, keys: {balances: [d, c]}}
