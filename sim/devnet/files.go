package devnet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/types"
)

const (
	maxGenesisBytes = 1 << 30
	maxKeyBytes     = 1 << 20
)

// readKey reads the validator's key in a node home.
func readKey(home string) (crypto.PrivKey, error) {
	var file struct {
		Key crypto.PrivKey `json:"priv_key"`
	}
	path := filepath.Join(home, "config", "priv_validator_key.json")
	data, err := readFile(path, maxKeyBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key of the node home %q: %w", home, err)
	}
	// The decoder's error is left out, as it may quote the key.
	err = cmtjson.Unmarshal(data, &file)
	if key, ok := file.Key.(ed25519.PrivKey); err != nil || file.Key == nil || ok && len(key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("%q has no valid priv_key: use the file that the node's init command wrote", path)
	}
	return file.Key, nil
}

func readGenesis(path string) (*types.GenesisDoc, error) {
	data, err := readFile(path, maxGenesisBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the genesis file: %w", err)
	}
	genesis, err := decodeGenesis(data)
	if err != nil {
		return nil, fmt.Errorf("%q is not a genesis file of CometBFT or the Cosmos SDK: %w", path, err)
	}
	return genesis, nil
}

// decodeGenesis takes CometBFT's format and that of the Cosmos SDK since 0.50,
// which moves the validators and parameters into "consensus", and writes the
// initial height as a number and the app hash in base64.
func decodeGenesis(data []byte) (*types.GenesisDoc, error) {
	var format struct {
		Consensus json.RawMessage `json:"consensus"`
	}
	if err := json.Unmarshal(data, &format); err != nil {
		return nil, err
	}
	if format.Consensus == nil {
		genesis := new(types.GenesisDoc)
		return genesis, cmtjson.Unmarshal(data, genesis)
	}

	var sdk struct {
		Time          time.Time       `json:"genesis_time"`
		ChainID       string          `json:"chain_id"`
		InitialHeight json.Number     `json:"initial_height"`
		AppHash       []byte          `json:"app_hash"`
		AppState      json.RawMessage `json:"app_state"`
	}
	var consensus struct {
		Validators []types.GenesisValidator `json:"validators"`
		Params     *types.ConsensusParams   `json:"params"`
	}
	sdk.InitialHeight = "1"
	if err := cmp.Or(json.Unmarshal(data, &sdk), cmtjson.Unmarshal(format.Consensus, &consensus)); err != nil {
		return nil, err
	}
	height, err := sdk.InitialHeight.Int64()
	return &types.GenesisDoc{
		GenesisTime: sdk.Time, ChainID: sdk.ChainID, InitialHeight: height, AppHash: sdk.AppHash, AppState: sdk.AppState,
		Validators: consensus.Validators, ConsensusParams: consensus.Params,
	}, err
}

// readFile reads a text file of at most limit bytes, without its byte order mark.
func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%q is larger than the limit of %d MiB", path, limit>>20)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}
