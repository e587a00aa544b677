package state

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages asks for huge pages behind a large new table, which Go does not do by
// itself. With small ones, nearly half the time of a random look-up goes to finding its page.
func preferHugePages[T any](table []T) {
	const hugePage = 2 << 20
	size := cap(table) * int(unsafe.Sizeof(table[0]))
	if size >= 2*hugePage {
		memory := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(table))), size)
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // it is only advice
	}
}
