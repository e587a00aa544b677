title: A pool that a fork takes back
test_cases:
  - name: its swaps count only while it exists
    steps:
      - forward:
          slot: 12369621
          body:
            time: 7200
            events:
              - event: PoolCreated
                args:
                  token0: &weth 0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2
                  token1: &odd 0x00000000000000000000000000000000000000dd
                  pool: &pool 0x00000000000000000000000000000000000000aa
              - &swap {event: Swap, address: *pool, args: {amount0: -5, sqrtPriceX96: 70}}
            calls:
              - {to: *weth, function: symbol() returns (string), returns: WETH}
              - {to: *odd, function: symbol() returns (string), reverts: true}
      - expect: {counts: {swaps: 1, candles: 1}, tables: {symbols: {*weth : WETH, *odd : ""}}}
      - rollback: {to: origin}
      - forward: {slot: 12369621, body: {events: [*swap]}}
    results:
      counts: {pools: 0, swaps: 0}
