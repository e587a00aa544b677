// Package contracts tests indexers of package contract on real nodes, with real bytecode.
package contracts
