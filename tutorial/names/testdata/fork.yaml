backend: names
test_cases:
  - name: a claim on a lost branch does not count
    steps:
      - forward: {slot: 1, body: [{name: moon, by: alice}]}
      - forward: {slot: 2, body: [{name: sun, by: alice}]}
      - rollback: {to: 1}
      - forward: {slot: 2, body: [{name: sun, by: bob}, {name: moon, by: bob}]}
      - crash
      - expect: {tip: 2, tables: {owners: {moon: alice, sun: bob}}}
