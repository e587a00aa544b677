// Package integer reads and writes a Go integer of which only the address and the size
// in bytes are known, as in a codec that is planned by reflection.
package integer

import "unsafe"

// Load returns the integer's bits. It does not extend a sign.
func Load(at unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(at))
	case 2:
		return uint64(*(*uint16)(at))
	case 4:
		return uint64(*(*uint32)(at))
	default:
		return *(*uint64)(at)
	}
}

// Store sets the integer to as many of n's low bits as it holds.
func Store(at unsafe.Pointer, size uintptr, n uint64) {
	switch size {
	case 1:
		*(*uint8)(at) = uint8(n)
	case 2:
		*(*uint16)(at) = uint16(n)
	case 4:
		*(*uint32)(at) = uint32(n)
	default:
		*(*uint64)(at) = n
	}
}
