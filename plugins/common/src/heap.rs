//! This allocator never frees, and takes the place of the C library's.
//!
//! Every call into a plugin gets a fresh instance, so little is lost. The library's allocator is
//! nearly a third of a small pattern's code, and a new home compiles it once for each pattern.
//! Rust and the C library both allocate through these five functions.

use std::arch::wasm32::{memory_grow, memory_size};
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const PAGE: usize = 64 << 10;
/// `malloc` promises this alignment.
const ALIGNMENT: usize = 16;
/// Each block's size is stored just before it.
const HEADER: usize = size_of::<usize>();
const ENOMEM: i32 = 48;

unsafe extern "C" {
    /// The linker puts this symbol after the stack and the data.
    static __heap_base: u8;
}

/// This counter holds the bytes handed out so far, with their headers and padding.
static USED: AtomicUsize = AtomicUsize::new(0);

#[inline(never)]
fn allocate(size: usize, alignment: usize) -> Option<*mut u8> {
    let base = (&raw const __heap_base).addr();
    let start = (base + USED.load(Relaxed)).checked_add(HEADER + alignment - 1)? & !(alignment - 1);
    let end = start.checked_add(size)?;
    let missing = end.div_ceil(PAGE).saturating_sub(memory_size::<0>());
    if missing > 0 && memory_grow::<0>(missing) == usize::MAX {
        return None;
    }
    USED.store(end - base, Relaxed);
    let block = ptr::with_exposed_provenance_mut::<u8>(start);
    // SAFETY: the header lies between the last block and this one, and is aligned as this one is.
    unsafe { block.cast::<usize>().sub(1).write(size) };
    Some(block)
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(size, ALIGNMENT).unwrap_or(null_mut())
}

/// Memory starts as zeros, and none is used twice.
#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    count.checked_mul(size).and_then(|size| allocate(size, ALIGNMENT)).unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: *mut *mut u8, alignment: usize, size: usize) -> i32 {
    let Some(fresh) = allocate(size, alignment.max(ALIGNMENT)) else { return ENOMEM };
    // SAFETY: the caller passes a place for the address.
    unsafe { block.write(fresh) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    let Some(fresh) = allocate(size, ALIGNMENT) else { return null_mut() };
    if !block.is_null() {
        // SAFETY: the caller passes a block from `allocate`, so its size stands before it.
        unsafe { fresh.copy_from_nonoverlapping(block, size.min(*block.cast::<usize>().sub(1))) };
    }
    fresh
}

#[unsafe(no_mangle)]
extern "C" fn free(_block: *mut u8) {}
