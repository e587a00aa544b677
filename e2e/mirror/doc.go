// Package mirror tests follow --sql as a whole process, between geth and PostgreSQL.
package mirror
