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
  - name: consecutive tokens are minted, moved and burnt, with both ends included
    steps:
      - forward:
          slot: 1
          body:
            events:
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 1, toTokenId: 5, toAddress: *ann}}
              - {event: Transfer, address: *art, args: {from: *ann, to: *bob, tokenId: 5}}
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 4, toTokenId: 4, fromAddress: *ann, toAddress: *bob}}
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 1, toTokenId: 2, fromAddress: *ann}}
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 9, toTokenId: 8, toAddress: *ann}}
    results:
      tables:
        counts: {[*art, *ann]: 1, [*art, *bob]: 2}
        owners: {[*art, 3]: *ann, [*art, 4]: *bob, [*art, 5]: *bob}
        _skipped: {ConsecutiveTransfer: 1}
  - name: consecutive tokens beyond a block's limit are listed as skipped
    steps:
      - forward:
          slot: 1
          body:
            events:
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 1, toTokenId: 1, toAddress: *ann}}
      - forward:
          slot: 2
          body:
            events:
              - {event: ConsecutiveTransfer, address: *art, args: {toTokenId: 18446744073709551616, toAddress: *bob}}
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 2, toTokenId: 3, toAddress: *ann}}
              - {event: ConsecutiveTransfer, address: *art, args: {fromTokenId: 1, toTokenId: 99999, toAddress: *bob}}
    results:
      tables:
        counts: {[*art, *ann]: 3}
        _consecutive: {latest: {block: 2, tokens: 2}}
        skipped_ranges:
          [2, 0]: {collection: *art, first: 0, last: 18446744073709551616, to: *bob}
          [2, 2]: {collection: *art, first: 1, last: 99999, to: *bob}
