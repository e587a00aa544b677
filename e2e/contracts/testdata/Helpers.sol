// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.20;

import "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import "@openzeppelin/contracts/token/ERC721/ERC721.sol";
import "@openzeppelin/contracts/token/ERC1155/ERC1155.sol";

contract Coin is ERC20("Coin", "COIN") {
    function mint(address to, uint256 amount) external { _mint(to, amount); }
}

// OldCoin has a bytes32 for its symbol, as MKR does.
contract OldCoin {
    bytes32 public symbol = "OLD";
    mapping(address => uint256) public balanceOf;

    function mint(address to, uint256 amount) external { balanceOf[to] += amount; }

    function transfer(address to, uint256 amount) external returns (bool) {
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        return true;
    }
}

interface Pool {
    function token0() external view returns (Coin);
    function token1() external view returns (Coin);
    function mint(address, int24, int24, uint128, bytes calldata) external;
    function burn(int24, int24, uint128) external;
    function swap(address, bool, int256, uint160, bytes calldata) external;
}

// Router trades on Uniswap V3 pools, and mints what it owes them.
contract Router {
    function provide(Pool pool, int24 lower, int24 upper, int128 amount) external {
        if (amount > 0) pool.mint(address(this), lower, upper, uint128(amount), "");
        else pool.burn(lower, upper, uint128(-amount));
    }

    function trade(Pool pool, bool down, int256 amount) external {
        pool.swap(msg.sender, down, amount, down ? 2 ** 90 : 2 ** 102, "");
    }

    function uniswapV3MintCallback(uint256 owed0, uint256 owed1, bytes calldata) public {
        Pool(msg.sender).token0().mint(msg.sender, owed0);
        Pool(msg.sender).token1().mint(msg.sender, owed1);
    }

    function uniswapV3SwapCallback(int256 delta0, int256 delta1, bytes calldata data) external {
        uniswapV3MintCallback(delta0 > 0 ? uint256(delta0) : 0, delta1 > 0 ? uint256(delta1) : 0, data);
    }
}

contract Art is ERC721("Art", "ART") {
    function move(address to, uint256 id) external { _update(to, id, address(0)); }
}

contract Items is ERC1155("") {
    function move(address from, address to, uint256[] memory ids, uint256[] memory values) external {
        _update(from, to, ids, values);
    }
}

// Payer pays once for good, and once in a call that then reverts.
contract Payer {
    function split(address to) external payable {
        this.pay(to, 3, false);
        try this.pay(to, 4, true) {} catch {}
    }

    function pay(address to, uint256 amount, bool regret) external {
        payable(to).transfer(amount);
        require(!regret);
    }
}
