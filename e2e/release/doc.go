// Package release tests chainfollow as users get it: as a built program, as a
// module, from go install and from an archive.
package release
