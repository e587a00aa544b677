#!/bin/sh
# Makes the homes node0, node1, ... in the current folder, one for each stake among the
# arguments, and their genesis in node0. The chain's program, appd, must be on the PATH.
set -eu
mkdir -p node0/config/gentx
i=0
for stake in "$@"; do
	appd init node$i --home node$i --chain-id testnet
	appd keys add operator --home node$i --keyring-backend test
	address=$(appd keys show operator --address --home node$i --keyring-backend test)
	appd genesis add-genesis-account "$address" 1000000000000stake --home node0
	[ $i = 0 ] || cp node0/config/genesis.json node$i/config/
	appd genesis gentx operator "$stake" --fees 7stake --ip 127.0.0.1 --chain-id testnet \
		--home node$i --keyring-backend test --output-document node0/config/gentx/$i.json
	i=$((i + 1))
done
appd genesis collect-gentxs --home node0
