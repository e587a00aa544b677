backend: nft
test_cases:
  - name: mints, transfers, burns and a batch that does not add up
    steps:
      - forward:
          slot: 1
          body:
            events:
              - {event: Transfer, address: &art 0x00000000000000000000000000000000000000aa, args: {to: &ann 0x0000000000000000000000000000000000000001, tokenId: 7}}
              - {event: Transfer, address: *art, args: {to: *ann, tokenId: 8}}
              - {event: Transfer, address: *art, args: {from: *ann, to: &bob 0x0000000000000000000000000000000000000002, tokenId: 7}}
              - {event: Transfer, address: *art, args: {from: *ann, tokenId: 8}}
              - {event: TransferBatch, address: &items 0x00000000000000000000000000000000000000bb, args: {to: *ann, ids: [1, 2], values: [5, 6]}}
              - {event: TransferSingle, address: *items, args: {from: *ann, to: *bob, id: 1, value: 5}}
              - {event: TransferBatch, address: *items, args: {to: *ann, ids: [1, 2], values: [5]}}
    results:
      tables:
        counts: {[*art, *bob]: 1}
        owners: {[*art, 7]: *bob}
        _skipped: {TransferBatch: 1}
      counts: {balances: 3}
