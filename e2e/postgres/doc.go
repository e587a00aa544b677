// Package postgres tests followers and readers as real processes on a real server.
package postgres
