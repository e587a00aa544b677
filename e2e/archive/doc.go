// Package archive tests rebuilding from an archive, against real nodes and with real processes.
package archive
