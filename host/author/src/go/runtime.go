// Package runtime gives the generated bindings their memory.
//
// The collector is off. It reads the clock, which traps while the host is copying a value in, and
// each call has a fresh instance anyway. So nothing has to be pinned or freed.
package runtime

import (
	"runtime"
	"runtime/debug"
	"unsafe"
)

// The adapter for WASI asks for memory before Go has a heap, and gets it from here.
var early [32 << 10]uint64
var earlyWords uintptr
var hasHeap bool

func init() {
	debug.SetGCPercent(-1)
	hasHeap = true
}

// Allocate works in words of eight bytes, which is the strictest alignment in WIT.
func Allocate(_ *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	words := size/8 + 1
	if hasHeap {
		return unsafe.Pointer(&make([]uint64, words)[0])
	}
	earlyWords += words
	return unsafe.Pointer(&early[earlyWords-words : earlyWords][0])
}

func Unpin() {}

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, align, size uintptr) unsafe.Pointer {
	fresh := Allocate(nil, size, align)
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(fresh), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return fresh
}

// A Handle names one of the host's resources. It is zero once that has been given away.
type Handle int32

func MakeHandle(number int32) *Handle { return (*Handle)(&number) }

func (handle *Handle) Use() int32       { return int32(*handle) }
func (handle *Handle) Set(number int32) { *handle = Handle(number) }
func (handle *Handle) TakeOrNil() int32 { return handle.Take() }

func (handle *Handle) Take() int32 {
	defer handle.Set(0)
	return handle.Use()
}
