// Package damage kills real followers, damages one file of each database, and
// checks that none then opens with a wrong state or without a word.
package damage
