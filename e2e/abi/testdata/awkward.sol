// Events whose names and types are hard to write in Go.
interface Awkward {
    struct Leg { int24 tick; string[] names; bytes3 tag; }
    struct Row { Leg[2] legs; uint8[] sides; }

    event Sent(address);
    event Sent(address indexed, uint256, bool);
    event sent(uint8 indexed type, int256 func, bytes range, string go);
    event Filled(Leg indexed key, string indexed name, Leg[] legs, Row row, (bool a, (bytes32 b)[] c) inline);
    event Leg_(address to, address _to, address TO, uint64 $, uint64 _, bool _1, bool);
    event Row(bool same, bool same);
    event Indexer();
    event Origin(address origin, uint8 Block_Time);
    event SentRow(bool sentRow);
    event main(uint40 contract_, uint256 tx_hash);
    event OnSent(function callback, fixed168x10 price);
    event SentEvent();
    event Claimed(uint256 index, uint256 block);
    event Note(bytes4 indexed sig, address indexed a, bytes32 indexed b, bytes32 indexed c, bytes data) anonymous;
}
